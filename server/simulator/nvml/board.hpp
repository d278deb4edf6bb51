// Reads what the server's workers publish of their use of one CPU device.
#pragma once

#include <bitset>
#include <vector>

#include "server/common/usage_board.hpp"

namespace rgpu::cpu {

using BusyTicks = std::bitset<kSampledTicks>;

inline unsigned percent_of(const BusyTicks& ticks) {
  return (100 * ticks.count() + kSampledTicks / 2) / kSampledTicks;
}

struct User {
  std::uint32_t pid;
  std::uint64_t bytes;
  BusyTicks busy;
};

// The living processes that have a context or memory there.
std::vector<User> users_of(int board);

}  // namespace rgpu::cpu
