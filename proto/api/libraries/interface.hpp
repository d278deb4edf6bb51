// What the generator has learnt from the libraries' headers and proto/api/libraries/tables. The
// modes and roles are described in proto/generator/libraries/table.py.
#pragma once

#include "proto/api/libraries/values.hpp"

namespace rgpu::lib {

enum class Role : std::uint8_t {
  kValue,
  kAny,
  kSize,
  kReal,
  kDevice,
  kStream,
  kGraph,
  kObject,
  kChanged,
  kEnded,
  kStarted,
  kNew,
  kIn,
  kScalar,
  kOut,
  kInout,
  kScratch,
};

enum class Mode : std::uint8_t {
  kAsk,
  kSet,
  kWork,
  kRun,
  kRepeat,
  kMake,
  kWait,
  kHome,
  kCopy,
  kRefuse,
};

enum class Result : std::uint8_t { kStatus, kText, kNone, kNumber };

struct Parameter {
  bool is_handle() const { return role >= Role::kObject && role <= Role::kStarted; }
  bool is_block() const { return role >= Role::kIn && role <= Role::kInout; }
  bool is_written() const { return role == Role::kOut || role == Role::kInout; }
  bool is_changed() const { return role == Role::kChanged || role == Role::kStarted; }

  Role role;
  std::uint8_t type;   // of a handle
  std::uint16_t size;  // these two are expressions
  std::uint16_t form;
};

inline constexpr std::uint8_t kNoParameter = 255;

struct Function {
  std::span<const Parameter> parameters() const;
  const char* refusal() const;

  // Whether it may add work to a stream.
  bool works() const { return mode != Mode::kAsk && mode != Mode::kSet; }

  const char* name;
  std::uint32_t number;  // on the wire: the CRC-32 of its name
  std::uint8_t library;
  Mode mode;
  Result result;
  std::uint8_t reason;
  std::uint8_t setting;  // the parameter that says which of an object's settings is meant
  std::uint8_t count;
  std::uint16_t first;
  std::array<std::uint16_t, 3> facts;        // expressions; 0 leaves the fact as it is
  std::uint16_t waits, valid, ahead, found;  // expressions; 0 if the table has none
  bool is_idempotent, is_nearby, finishes;
  std::uint32_t resets;  // a function's number, or 0
};

struct Type {
  bool is_context;
  bool is_number;    // the handle is an int
  bool is_recorded;  // the client may make others like it, to ask ahead
  std::uint8_t also;
};

struct Enumerator {
  int value;
  const char* name;
};

inline const char* name_among(std::span<const Enumerator> all, int value, const char* otherwise) {
  const auto found = std::ranges::find(all, value, &Enumerator::value);
  return found != all.end() ? found->name : otherwise;
}

// Why rgpu itself fails a call.
enum class Failure : std::uint8_t { kBadArgument, kStaleContext, kRefused, kMissing, kFailed };

struct Library {
  int status_for(Failure failure) const { return failures.at(static_cast<std::size_t>(failure)); }

  const char* name_of(int status) const {
    return name_among(statuses, status, "an unknown status");
  }

  const char* title;
  const char* file;    // without .so.MAJOR
  const char* family;  // the package that it comes in
  const char* prefix;
  std::array<int, 5> failures;
  std::span<const Enumerator> statuses;
  std::span<const Enumerator> attributes;
};

using Expression = std::int64_t (*)(const Values&);

std::span<const Function> functions();
std::span<const Library> libraries();
const Type& type_of(std::size_t number);
std::int64_t evaluate(std::uint16_t expression, const Values& values);

inline bool fits(std::size_t given_type, std::size_t wanted_type) {
  return given_type == wanted_type || given_type == type_of(wanted_type).also;
}

// A negative count is for the library to refuse.
inline std::size_t size_of(const Parameter& parameter, const Values& values) {
  return most(evaluate(parameter.size, values), 0);
}

// The facts of an object that this call has made or changed.
inline Facts facts_after(const Function& function, const Values& values, Facts facts) {
  for (std::size_t fact = 0; fact < facts.size(); ++fact) {
    if (function.facts[fact] == 0) continue;
    facts[fact] = static_cast<std::int32_t>(evaluate(function.facts[fact], values));
  }
  return facts;
}

// Calls `address`, a function of this description. Each word holds one argument's bits.
std::uint64_t invoke(const Function& function, void* address, const std::uint64_t* words);

}  // namespace rgpu::lib
