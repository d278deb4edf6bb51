// A call's arguments, as the expressions of proto/api/libraries/tables see them.
#pragma once

#include <algorithm>
#include <array>

#include "proto/wire/codec.hpp"

namespace rgpu::lib {

inline constexpr std::size_t kMaxParameters = 40;

// What both ends note about an object, because the sizes of later arguments follow from it.
inline constexpr int kType = 0, kMode = 1, kLength = 2;
using Facts = std::array<std::int32_t, 3>;

// What a pointer to the host leads to. kScalars has their size added, and the last two a type's
// number.
inline constexpr int kPlain = 0, kDevice = 1, kAddresses = 2, kOperands = 3, kStream = 4;
inline constexpr int kVectors = 5, kNumbers = 6, kRefused = 7, kSizes = 8, kAdvice = 9;
inline constexpr int kScalars = 0x80, kObjects = 0x100, kFound = 0x200;

inline constexpr std::size_t kMaxScalarBytes = 16;
inline std::int64_t form_of_scalars(std::int64_t bytes) { return kScalars + bytes; }

inline bool holds_scalars(std::int64_t form) { return form >= kScalars && form < kObjects; }
inline bool holds_lists(std::int64_t form) { return form == kVectors || holds_scalars(form); }
inline bool holds_objects(std::int64_t form) { return form >= kObjects && form < kFound; }
inline bool holds_addresses(std::int64_t form) { return form == kAddresses || form == kOperands; }

// No result is so large that an expression could overflow.
struct Values {
  static constexpr std::int64_t kLargest = std::int64_t{1} << 40;

  template <class T>
  std::int64_t get(std::size_t parameter) const {
    const auto value = static_cast<T>(words[parameter]);
    if (std::cmp_greater(value, kLargest)) return kLargest;
    return std::max(static_cast<std::int64_t>(value), -kLargest);
  }
  std::int64_t fact(std::size_t parameter, int which) const { return facts[parameter][which]; }

  // These two take a block as 32-bit numbers, with zeros after its end.
  std::int64_t at(std::size_t parameter, std::int64_t index) const;
  std::int64_t sum(std::size_t parameter, std::int64_t count) const;

  std::array<std::uint64_t, kMaxParameters> words{};
  std::array<Bytes, kMaxParameters> blocks{};
  std::array<Facts, kMaxParameters> facts{};
};

inline std::int64_t least(std::int64_t a, std::int64_t b) { return std::min(a, b); }
inline std::int64_t most(std::int64_t a, std::int64_t b) { return std::max(a, b); }

// Whether BLAS takes these for a matrix by columns, and an int can count its elements.
inline bool is_matrix(std::int64_t rows, std::int64_t columns, std::int64_t leading) {
  return rows >= 0 && columns >= 0 && leading >= most(rows, 1) && columns <= INT32_MAX / leading;
}

// For a cudaDataType: the bytes of one number, and 2 if it is complex. Narrow and unknown types
// have one byte.
std::int64_t size_of(std::int64_t type);
std::int64_t parts_of(std::int64_t type);

// The 64-bit words of a block, which need not be aligned.
inline std::size_t words_in(Bytes block) { return block.size() / sizeof(std::uint64_t); }
inline std::uint64_t word_at(Bytes block, std::size_t index) {
  return Reader(block.subspan(index * sizeof(std::uint64_t))).get<std::uint64_t>();
}
inline void set_word(std::span<std::byte> block, std::size_t index, std::uint64_t word) {
  std::memcpy(&block[index * sizeof word], &word, sizeof word);
}

}  // namespace rgpu::lib
