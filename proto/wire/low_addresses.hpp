// NVIDIA's driver puts pools, graphs' memory and large reservations at low addresses, whatever the
// layout of its process: upwards from 12 GiB, and from 1 TiB on once those are used.
#pragma once

#include <cstdint>

namespace rgpu {

inline constexpr std::uint64_t kLowStart = std::uint64_t{8} << 30;
inline constexpr std::uint64_t kLowMiddle = std::uint64_t{1} << 40;
inline constexpr std::uint64_t kLowEnd = std::uint64_t{8} << 40;

// The driver does not start without room below the middle, so a client may keep only this much.
inline constexpr std::uint64_t kLatestLowStart = kLowMiddle / 4;

}  // namespace rgpu
