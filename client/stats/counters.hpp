// The figures of --stats. They lie in a shared file.
#pragma once

#include <atomic>
#include <cstdint>

namespace rgpu::client {

struct Counters {
  std::atomic<std::uint64_t> calls;
  std::atomic<std::uint64_t> round_trips;
  std::atomic<std::uint64_t> bytes_sent;
  std::atomic<std::uint64_t> bytes_received;
  std::atomic<std::uint64_t> bytes_copied_by_cpu;
  std::atomic<std::uint64_t> bytes_compared;  // of mirrored memory, in the client
  std::atomic<std::uint64_t> transports;      // a bit for each Transport that a process has used
};

inline void count(Counters* counters, std::atomic<std::uint64_t> Counters::*figure,
                  std::uint64_t amount = 1) {
  if (counters != nullptr) (counters->*figure).fetch_add(amount, std::memory_order_relaxed);
}

}  // namespace rgpu::client
