// Sends numbered blocks, one after another, to the same device memory. After each, a kernel notes
// which block it finds there and whether its checksum holds, and the block is copied back.
#pragma once

#include <cstdint>

namespace rgpu::net_perf {

struct Findings {
  std::uint64_t blocks = 0;
  std::uint64_t lost = 0;
  std::uint64_t reordered = 0;
  std::uint64_t damaged = 0;

  bool clean() const { return lost + reordered + damaged == 0; }
};

// For about a second, or one round of blocks if that takes longer.
Findings verify();

}  // namespace rgpu::net_perf
