// The wire format: little-endian structs. A connection starts with a Preamble from the client, and
// then carries frames both ways.
//
// The wire is private: a process is given a worker only if both have the same one (build_id.hpp).
// But any build must be able to refuse any other in words, to manage its leases, and to pass a
// returning link to a worker of an earlier rgpud. So these keep their form: the Preamble with its
// Purpose and Tie; the FrameHeader; the Goodbye, Control, Notice and SetUp frames; and the words
// that start a refusal.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <stdexcept>

namespace rgpu {

static_assert(std::endian::native == std::endian::little && sizeof(void*) == 8);

inline constexpr std::uint16_t kFrameFormat = 1;
inline constexpr std::uint16_t kDefaultPort = 56001;
inline constexpr int kLinkTimeoutSeconds = 10;

inline constexpr std::size_t kMaxBody = 1 << 20;
inline constexpr std::size_t kMaxBulk = 1 << 20;
inline constexpr std::size_t kMaxCommand = 512 << 10;
inline constexpr std::size_t kMaxLateUpload = 32 << 20;
inline constexpr std::size_t kMaxLanes = 32768;

// The most that one array argument may hold.
inline constexpr std::size_t kMaxArrayBytes = 256 << 10;

// A thread appends a command only while the worker has fewer of its bytes than this left to run.
inline constexpr std::uint64_t kLaneWindow = 32 << 20;

// The peer broke the rules of this file.
class ProtocolError : public std::runtime_error {
  using runtime_error::runtime_error;
};

using Key = std::array<std::uint8_t, 16>;

enum class Purpose : std::uint8_t {
  kControl = 1,        // rgpu run and rgpud
  kCommands = 2,       // a process and its worker: calls, in order
  kSide = 3,           // the same two: whatever must not queue behind calls
  kShm = 4,            // the same two: sets up both channels in shared memory (link/shm/layout.hpp)
  kVerbs = 5,          // the same two: sets up both channels on queue pairs (link/verbs/layout.hpp)
  kMonitor = 6,        // a process's NVML and a worker of its own (monitor.hpp)
  kSecureControl = 7,  // as kControl, with all that follows the preamble inside TLS
};

// Only where the lease has a grace period, and only for kCommands, kSide and kVerbs.
//
// When the link of a lasting connection breaks, the client makes a returning one, with the same key
// and a new id. rgpud hands it to the worker that has that key. The client sends its Positions in a
// SetUp frame on the new side channel, and the worker answers with its own. From there each stream
// goes on with the byte that its reader lacks, and frames keep their earlier numbering.
enum class Tie : std::uint8_t { kOnce = 0, kLasting = 1, kReturning = 2 };

// The bytes that one end has read from each channel since the first link was made.
struct Positions {
  std::uint64_t commands = 0;
  std::uint64_t side = 0;
  std::uint64_t attempt = 0;  // the client's count, so that one that comes late is not taken
};
static_assert(sizeof(Positions) == 24);

// On a lasting connection, an end that has received this much tells the other.
inline constexpr std::uint64_t kMostUnacknowledged = 2 << 20;

// How a Goodbye from rgpud starts when it is about the connection, and not the end of a lease.
inline constexpr const char* kRefusalOfConnection = "rgpud refused the connection: ";

// How it goes on when another attempt would be in vain.
inline constexpr const char* kNoLease = "the lease has ended";
inline constexpr const char* kNoWorker = "this process's worker has ended";

// What the Preamble is followed by. A connection that asks for a new worker must name its build.
enum class PreambleForm : std::uint16_t { kAlone = 1, kWithBuildId = 2 };

struct Greeting {
  std::array<char, 4> magic{'R', 'G', 'P', 'U'};
  PreambleForm form = PreambleForm::kAlone;
  Purpose purpose{};
  Tie tie{};
};
static_assert(sizeof(Greeting) == 8);

// On a control connection all but the greeting is zero.
struct Preamble {
  Greeting greeting;
  Key lease{};
  std::uint64_t connection = 0;  // pairs a process's two channels; the low half is its pid
  Key key{};                     // known only to that process
};
static_assert(sizeof(Preamble) == 48);

enum class FrameType : std::uint16_t {
  kGoodbye = 0,  // text: why the sender ends the connection
  kControl = 1,  // a message of control/control.proto

  // On the command channel.
  kCommands = 2,  // to the worker: commands; bulk belongs to the last
  kReply = 3,     // Reply, then the call's outputs
  kDelivery = 4,  // Piece; bulk is downloaded bytes
  kHostCall = 5,  // HostCall
  kDropped = 6,   // a ticket whose call failed, and so will never be heard of again

  // On the side channel.
  kPing = 7,
  kPong = 8,
  kOvertake = 9,    // a command's serial: while that call waits, later ones are there to be read
  kAttention = 10,  // a frame's sequence number: read up to it, though no call is waiting
  kCredit = 11,     // Credit
  kLateBytes = 12,  // Piece; bulk is bytes of a late upload
  kHostDone = 13,   // a ticket

  // Only with shared memory or verbs.
  kFinished = 14,  // on the command channel: tickets whose region is no longer in use
  kSetUp = 15,     // while the link is being made

  kNaming = 16,  // on the command channel, before the reply that uses the id: Naming
  kChanges =
      17,  // to the worker on the side channel, to the client on the other: see mirrors/changes.hpp
  kOutput = 18,  // on the command channel: what kernels have printed

  // On the side channel of a lasting connection.
  kReceived = 19,  // the sequence number of the last frame received on the command channel
  kWatched = 20,   // to the worker: rgpud will be told when this process ends
  kSpanAsked =
      21,  // to the client: a RegionSpan that no card can reach; bulk, if any, is to go there
  kSpanServed = 22,  // to the worker: bulk is the span's bytes, unless the request had some

  kTiming = 23,  // on the command channel, before the reply to a command that is timed: Timing
  kNotice = 24,  // on a control connection: a Notice of control/control.proto
  kErrors = 25,  // on the command channel: what the driver or a library has printed on stderr
  kFailed = 26,  // on the command channel: FailedCommand
  kPoll = 27,    // to the worker, on the side channel: send the changes to mapped memory now

  // On the command channel.
  kPackedCommands = 28,   // as kCommands, in the form of command_packer.hpp
  kRecordDone = 29,       // EventRecord: the stream has reached it
  kRecordUnwatched = 30,  // EventRecord: the worker cannot tell when it does
  kEventTimes = 31,       // EventTime values, before a reply
};

struct FrameHeader {
  std::uint16_t format = kFrameFormat;
  FrameType type{};
  std::uint32_t body_size = 0;
  std::uint32_t bulk_size = 0;  // follows the body, and is read straight into its destination
  std::uint32_t copied = 0;  // from a worker: payload bytes that its CPU copied since it last said
  std::uint64_t sequence = 0;      // counts this direction's frames, from 1
  std::uint64_t acknowledged = 0;  // the last frame received whole from the other direction
};
static_assert(sizeof(FrameHeader) == 32);

// Groups of commands, as bits. See CommandHeader.
inline constexpr std::uint8_t kGroupAll = 1;
inline constexpr std::uint8_t kGroupMemory = 2;
inline constexpr std::uint8_t kGroupLegacyStream = 4;
inline constexpr std::uint8_t kGroupBlockingStreams = 8;
inline constexpr std::uint8_t kGroupBarrier = 16;  // every command awaits it

// Bits of CommandHeader::hints.
inline constexpr std::uint8_t kIsTimed = 1;
inline constexpr std::uint8_t kFreesFollow =
    2;  // the program has made them, and they are kept back
inline constexpr std::uint8_t kNeedsResults = 4;  // it is not run after a failure in its context
inline constexpr std::uint8_t kHasPayload = 8;    // bytes that the program copies are inside it

// Commands have serial numbers from 1, in the order sent. Those of one lane (a client thread) run
// in that order. A command also runs after each earlier deferred command of another lane that has
// one of its keys, or that joined a group which it awaits.
struct CommandHeader {
  std::uint32_t size = 0;  // with this header and without bulk
  std::uint16_t call = 0;
  std::uint16_t origin = 0;  // the client's number for the function that the program called
  std::uint32_t lane = 0;
  std::uint8_t waits = 0;  // 1: the caller is blocked until a Reply; 0: deferred
  std::uint8_t joins = kGroupAll;
  std::uint8_t awaits = 0;
  std::uint8_t hints = 0;
  std::array<std::uint32_t, 2> keys{};  // 0 is none
  std::uint64_t context = 0;            // the handle of the caller's current context
};
static_assert(sizeof(CommandHeader) == 32);

struct Reply {
  std::uint32_t lane = 0;
  std::int32_t result = 0;
};
static_assert(sizeof(Reply) == 8);

// A deferred command that failed. It comes before the reply to any command that follows it.
struct FailedCommand {
  std::uint64_t context = 0;
  std::uint64_t serial = 0;
  std::uint32_t origin = 0;
  std::int32_t result = 0;  // a CUresult, but see libraries/wire.hpp
};
static_assert(sizeof(FailedCommand) == 24);

// For how long the worker had been busy, and not with the link, when it replied.
struct Timing {
  std::uint64_t lane = 0;
  std::uint64_t nanoseconds = 0;
};
static_assert(sizeof(Timing) == 16);

struct Piece {
  std::uint64_t ticket = 0;
  std::uint64_t offset = 0;
};

struct HostCall {
  std::uint64_t ticket = 0;
  std::int64_t status = 0;
};

struct Credit {
  std::uint64_t lane = 0;
  std::uint64_t bytes_run = 0;  // commands and their bulk, since the lane opened
};
static_assert(sizeof(Piece) == 16 && sizeof(HostCall) == 16 && sizeof(Credit) == 16);

// One recording of an event. The client numbers them.
struct EventRecord {
  std::uint64_t event = 0;
  std::uint64_t number = 0;
};

struct EventTime {
  EventRecord record;
  double milliseconds = 0;  // since the one before it in the frame, as the driver gives them
};
static_assert(sizeof(EventRecord) == 16 && sizeof(EventTime) == 24);

// An object that the driver made by itself, and the id that the worker gave it.
struct Naming {
  std::uint64_t id = 0;
  std::uint64_t context = 0;
  std::uint64_t owner = 0;
  std::uint64_t kind = 0;  // of handle_kind.hpp
};
static_assert(sizeof(Naming) == 32);

// Client memory that the worker may reach without frames. What the numbers mean is up to the link.
struct RegionSpan {
  std::uint64_t address = 0;
  std::uint64_t size = 0;
  std::uint64_t key = 0;

  RegionSpan part(std::uint64_t offset, std::uint64_t bytes) const {
    return {address + offset, bytes, key};
  }
};
static_assert(sizeof(RegionSpan) == 24);

// Handles below this are not objects: null and the default streams. They cross unchanged.
inline constexpr std::uint64_t kFirstHandle = std::uint64_t{1} << 32;

// This bit is set in the ids that a worker makes, and in no others.
inline constexpr std::uint64_t kWorkersId = std::uint64_t{1} << 31;

}  // namespace rgpu
