#include "proto/wire/mirrors/word_stores.hpp"

#include <gtest/gtest.h>

#include <array>

namespace rgpu {
namespace {

TEST(WordStores, ABurstChangesExactlyTheBytesOfEachMask) {
  constexpr std::uint64_t kOld = 0x1111111111111111;
  constexpr std::uint64_t kNew = 0xA8A7A6A5A4A3A2A1;
  for (unsigned bytes = 1; bytes < 256; ++bytes) {
    std::uint64_t mask = 0;
    for (unsigned i = 0; i < 8; ++i) mask |= std::uint64_t{(bytes >> i & 1U) * 0xFFU} << 8 * i;
    std::array<std::uint64_t, 32> memory{};
    memory.fill(kOld);
    auto expected = memory;
    expected[1] = expected[20] = (kOld & ~mask) | (kNew & mask);
    std::array changes{WordChange{&memory[1], mask, kNew}, WordChange{&memory[20], mask, kNew}};
    store_in_one_burst(changes);
    ASSERT_EQ(memory, expected) << bytes;
  }
}

}  // namespace
}  // namespace rgpu
