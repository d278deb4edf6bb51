// What the processes that share a server's CPU devices tell its NVML. Each has a copy of the device
// to itself, so this is the one place where their use adds up.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>

#include "proto/base/mapping.hpp"

namespace rgpu::cpu {

inline constexpr int kMostBoards = 16;

// The path of an empty file, which rgpud sets for its workers.
inline constexpr const char* kUsageVariable = "RGPU_CPU_USAGE";

// Utilisation is sampled at each tick. A kernel that runs between two ticks is not seen, and on
// average those that are seen make up for it.
using Tick = std::uint64_t;
inline Tick current_tick() {
  return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
}
inline constexpr std::size_t kSampledTicks = 500;

struct DeviceUsage {
  std::atomic<std::uint32_t> contexts;
  std::atomic<std::uint64_t> bytes;
  std::atomic<Tick> busy_since;                       // 0 while no kernel runs
  std::array<std::atomic<Tick>, kSampledTicks> busy;  // tick t found a kernel if busy[t % N] is t

  bool was_busy_at(Tick tick) const {
    const Tick since = busy_since;
    return (since != 0 && since < tick) || busy[tick % kSampledTicks] == tick;
  }
};

// The file is an array of these. A record is in use while its process holds a lock on it, so it is
// given up however that process ends.
struct alignas(kPageBytes) ProcessUsage {
  std::atomic<std::uint32_t> pid;
  std::array<DeviceUsage, kMostBoards> boards;
};

}  // namespace rgpu::cpu
