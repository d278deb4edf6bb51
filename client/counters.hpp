// The figures of --stats. They live in memory that all of a command's processes share, so that a
// process which is killed, or calls exec, has still been counted.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>

namespace rgpu::client {

struct Counters {
  std::atomic<std::uint64_t> calls;
  std::atomic<std::uint64_t> round_trips;
  std::atomic<std::uint64_t> bytes_sent;
  std::atomic<std::uint64_t> bytes_received;
  std::atomic<std::uint64_t> bytes_copied_by_cpu;
  std::atomic<std::uint64_t> transports;  // a bit for each Transport that a process has used

  // Maps the counters for the life of the process. Null if that fails.
  static Counters* map(const std::string& path);
};

inline void count(Counters* counters, std::atomic<std::uint64_t> Counters::*figure,
                  std::uint64_t amount = 1) {
  if (counters != nullptr) (counters->*figure).fetch_add(amount, std::memory_order_relaxed);
}

}  // namespace rgpu::client
