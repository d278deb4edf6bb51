// The wire format of the shared-memory link.
//
// After its preamble the client sends one byte with five descriptors: a file that is sealed against
// shrinking, and a socket for each ring. The worker answers with an empty SetUp frame, or says
// Goodbye. Then it echoes one SetUp frame on each channel.
//
// The file starts with a RingState for each ring, on a page of their own, and the rings' bytes.
// The regions follow; a span's address is its offset in the file.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "proto/base/mapping.hpp"

namespace rgpu::shm {

// One end of a ring. Whoever has found nothing to do sets `asleep`, looks again, and reads the
// ring's socket. Whoever then moves the other position clears it, and writes a byte.
struct RingEnd {
  alignas(128) std::atomic<std::uint64_t> position;  // bytes so far
  std::atomic<std::int32_t> cpu;                     // where this end last ran, plus one
  alignas(128) std::atomic<std::uint32_t> asleep;
};

struct RingState {
  RingEnd writer;
  RingEnd reader;
};
static_assert(sizeof(RingState) == 512);

// Commands to the worker and back, then the side channel to the worker and back.
inline constexpr std::array<std::size_t, 4> kRingBytes{1 << 20, 1 << 20, 256 << 10, 64 << 10};

constexpr std::size_t ring_offset(std::size_t ring) {
  std::size_t offset = kPageBytes;
  for (std::size_t before = 0; before < ring; ++before) offset += kRingBytes.at(before);
  return offset;
}

inline constexpr std::size_t kFirstRegion = ring_offset(kRingBytes.size());

}  // namespace rgpu::shm
