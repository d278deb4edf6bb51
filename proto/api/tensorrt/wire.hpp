// The messages inside the call rgpuTensorRt.
//
// A request is an Ask and its fields. A reply is an Outcome and its fields. Strings and runs of
// bytes are sized. An object of the server's crosses as an id that the worker gives it, and one of
// the program's as its address. A blob is bytes that the worker keeps for the library to point at.
#pragma once

#include <cstdint>
#include <stdexcept>

namespace rgpu::trt {

enum class Ask : std::uint8_t {
  kOpen,       // Release, u64 ticket for a Nudge, u8 product, u8 whether messages may be held,
               // u8 major version of CUDA; gives table, notes and any warnings
  kCall,       // u16 method, u64 object, arguments; gives results
  kAnswer,     // u8 answered, then the results of this thread's latest callback
  kTake,       // Nudge; gives such a callback, or nothing
  kDescribe,   // u64 context; gives Shapes and ContextFacts, then for each tensor its name, its
               // TensorFacts, and its least and greatest Dims in each profile if it is bounded
  kMake,       // u64 blob, u64 owner, u64 size
  kWrite,      // u64 blob, u64 offset, bytes to the end
  kAdopt,      // u64 blob: the staged content, for the one call that names it
  kRead,       // u64 blob, u64 offset; gives a piece. A blob without an owner ends with its last.
  kDrop,       // u64 blob
  kVariables,  // forwarded_variables(), to the end
  kLibrary,    // LibraryUse, u64 blob with its file or 0, its path to the end; gives LibraryState
  kCreator,    // a plugin's name, version and namespace; gives u8 whether it is registered
  kLong,       // the request is the staged content
  kAhead,      // u64 context, u8 whether to check its shapes, sized kCalls to the end; gives each
               // one's sized results, empty if it called back, then u8 whether the check passed
};

enum class Outcome : std::uint8_t {
  kDone,
  kCallback,  // u16 method, u16 class, u64 object, arguments; wants a kAnswer
  kNotice,    // the same, but wants none
  kRefused,   // Severity, text
  kLong,      // u64 blob, u64 size: the reply is there
  kHeld,      // a sized kNotice that came before the rest of this reply
};

// Whether TensorRT is given a library's path, or the program has loaded it by itself.
enum class LibraryUse : std::uint8_t { kByPath, kLoaded };

enum class LibraryState : std::uint8_t {
  kReady,
  kMissing,       // the worker would take the program's; then where else it could be, to the end
  kNeedsAnother,  // then the name of that, to the end
};

// A minor of -1 stands for the server's newest release of that major.
struct Release {
  std::int32_t major = 0;
  std::int32_t minor = -1;
  std::int32_t patch = 0;

  // NOLINTNEXTLINE(modernize-use-nullptr): the 0 that it sees is in the compiler's own comparison
  auto operator<=>(const Release&) const = default;
};

// Why a callback has no waiting call to run in.
enum class Nudge : std::uint8_t {
  kPostponed = 1,  // a deferred call raised it
  kForeign = 2,    // a thread of the library's did, and waits
};

// Whether the inputs' shapes and host tensors decide the shapes of a context's outputs.
enum class Shapes : std::uint8_t { kUnknown, kDecided, kDataDependent };

struct ContextFacts {
  std::int32_t profile = 0;
  std::uint32_t profiles = 0;
  std::uint32_t may_have_own_plugins = 0;  // beyond NVIDIA's
};

struct TensorFacts {
  bool is_bounded() const { return is_input != 0 && is_on_host == 0; }

  std::uint32_t is_input = 0;
  std::uint32_t is_on_host = 0;
  std::uint64_t host_bytes = 0;
};

// How a run of bytes, an address, or the values of Weights cross.
enum class Carried : std::uint8_t { kDirectly, kInBlob };

// This bit is set in the ids of the worker's objects and its own blobs.
inline constexpr std::uint64_t kServersId = std::uint64_t{1} << 63;

// The callback for what follows a plugin's field, and how much of that it may ask for.
inline constexpr const char* kReadField = "readPluginField";
inline constexpr std::size_t kFieldReach = 64 << 20;

inline constexpr std::size_t kMaxInline = 64 << 10;
inline constexpr std::size_t kMaxMessage = 384 << 10;
inline constexpr std::size_t kReadPiece = 960 << 10;

// As ILogger's.
enum class Severity : std::int32_t { kError = 1, kWarning = 2, kVerbose = 4 };

// Ends a call as failed. The text follows the method's name in a message to the program's logger.
struct Refusal : std::runtime_error {
  explicit Refusal(const std::string& reason, Severity how = Severity::kError)
      : runtime_error(reason), severity(how) {}

  Severity severity;
};

}  // namespace rgpu::trt
