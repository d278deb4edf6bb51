// What is left of a size in a call's outline, and where a call has its sizes.
#pragma once

#include <bit>

#include "client/call/objects/libraries.hpp"

namespace rgpu::shim::libraries {

// A larger size counts by its value, as does a negative one.
inline constexpr std::uint64_t kLargestSize = INT32_MAX;

// No type's rules ask for a multiple of more elements.
inline constexpr std::uint64_t kLargestUnit = 16;

// Libraries treat 0 and 1 apart, and a grid's second and third dimensions end at 65,535. Above
// that, each factor of 16 is a magnitude.
inline std::uint8_t outline_of(std::uint64_t size, std::uint64_t unit) {
  if (size == 0 || size == 1 || unit == 0) return size != 0 ? 1 : 0;
  const int magnitude = std::max((static_cast<int>(std::bit_width(size)) + 3) / 4, 4);
  return static_cast<std::uint8_t>(magnitude << 4 | std::countr_zero(size | unit));
}

// For a block of the form SIZES.
inline std::size_t sizes_in(Bytes block) {
  return block.size() == sizeof(std::uint32_t) ? 1 : lib::words_in(block);
}
inline std::uint64_t size_at(Bytes block, std::size_t index) {
  return block.size() == sizeof(std::uint32_t) ? Reader(block).get<std::uint32_t>()
                                               : lib::word_at(block, index);
}

// `call` is a RecordedCall.
template <class Recorded, class Visit>
void for_each_size(Recorded& call, Visit visit) {
  for (std::uint64_t rest = call.sizes; rest != 0; rest &= rest - 1) {
    visit(call.words[std::countr_zero(rest)]);
  }
}

}  // namespace rgpu::shim::libraries
