// The messages inside rgpuLibraryCall.
//
// A question is a Question, then for each parameter a Tag and what that says, then any Operands.
// A long one is staged in the worker's lane first, and the call's own question is then empty.
//
// A reply is an Outcome. After kRefused come a Failure and a sized text. After kDone come the
// result, as a word or for text a sized one, and then the bytes of each block that the function may
// write and the new index of each caller's struct that it changes, in the order and sizes of the
// question. After kLong comes the size of a reply, as a word, which is left for rgpuFetch.
//
// Several questions travel as a Question of kSeveral, and then each as sized bytes. Their reply is
// kDone and then each one's as sized bytes, up to the first that has failed. The rest are not run.
//
// A block whose pointers lead on to the host (see holds_lists) crosses as sized bytes for each.
#pragma once

#include "proto/api/libraries/values.hpp"

namespace rgpu::lib {

struct Question {
  std::uint32_t function = 0;  // Function::number
  std::uint32_t major = 0;     // of the library's soname
};
static_assert(sizeof(Question) == 8);

inline constexpr std::uint32_t kSeveral = 0;

enum class Tag : std::uint8_t {
  kWord = 0,   // a word: a number's bits, a device address, a null pointer, or a driver's handle id
  kId = 1,     // a word: the id of a library's object, or for a new one the id to give it
  kBlock = 2,  // sized bytes, which the pointer leads to
  kStruct = 3,  // a word: the index of a caller's struct's state; ignored if the call starts it
  kRoom = 4,    // nothing: the pointer leads to scratch memory
  kShort = 5,   // as kWord, in 16 bits
};

// A scalar on the host that one of an array's addresses leads to. With the array, `parameter` is
// that block. With a later call it is the object that was given the array.
struct Operand {
  std::uint32_t parameter = 0;
  std::uint32_t index = 0;
  std::uint64_t value = 0;
};
static_assert(sizeof(Operand) == 16);

enum class Outcome : std::uint8_t { kDone = 0, kRefused = 1, kLong = 2 };

// The most that the host arrays of one call may hold together.
inline constexpr std::size_t kMaxHostBytes = 1 << 30;

// A deferred call that fails has this plus the library's status as its FailedCommand::result.
inline constexpr std::int32_t kDeferredFailure = 1 << 16;

}  // namespace rgpu::lib
