// The wire format of the verbs link.
//
// After its preamble the client sends an Offer in a SetUp frame, and the worker answers with its
// own, or says Goodbye. Three RC queue pairs are then connected: one for each channel, and one for
// regions. The worker echoes one SetUp frame on each channel, reads the first half of the client's
// proof span, writes it to the second, and sends an empty SetUp frame on the command channel. The
// socket carries nothing more, and the link ends with it. An end that is short of locked memory may
// offer no regions.
//
// Each Offer is followed in its frame by a keyed hash, under the socket's key
// (trust/admission.hpp), which is zero without a token. The client's is of its offer, and the
// worker's of both.
#pragma once

#include <array>
#include <cstdint>

#include "proto/wire/wire.hpp"

namespace rgpu::verbs {

using Gid = std::array<std::uint8_t, 16>;

// Bits. Both ends must use the same one.
inline constexpr std::uint8_t kInfiniBand = 1;
inline constexpr std::uint8_t kRoceV1 = 2;
inline constexpr std::uint8_t kRoceV2 = 4;

struct Endpoint {
  std::uint32_t number = 0;
  std::uint32_t first_packet = 0;
};

// The messages that an end can take on a channel before it gives more credit.
struct Window {
  std::uint32_t slots = 0;
  std::uint32_t slot_bytes = 0;
};

// Where a field says "agreed", the worker's offer holds what both will use.
struct Offer {
  Gid gid{};
  std::uint16_t lid = 0;
  std::uint8_t fabrics = 0;        // those that the GID can be used on; agreed
  std::uint8_t mtu = 0;            // an ibv_mtu; agreed
  std::uint8_t two_sided = 0;      // agreed
  std::uint8_t reads = 0;          // RDMA READs in flight; agreed
  std::uint8_t traffic_class = 0;  // agreed
  std::uint8_t reserved = 0;
  std::array<Endpoint, 3> queue_pairs{};  // commands, side, and regions or else number 0
  std::array<Window, 2> windows{};
  RegionSpan proof{};  // the client's
};
static_assert(offsetof(Offer, fabrics) == 18 && offsetof(Offer, traffic_class) == 22 &&
              offsetof(Offer, queue_pairs) == 24 && offsetof(Offer, windows) == 48 &&
              sizeof(Offer) == 88);

// Starts each SEND on a channel. One without bytes only gives credit, and needs none.
struct MessageHeader {
  std::uint32_t size = 0;      // of the stream's bytes that follow
  std::uint32_t credited = 0;  // how many of the other direction's messages have made room, so far
};
static_assert(sizeof(MessageHeader) == 8);

enum class Direction : std::uint32_t { kToWorker = 1, kToClient = 2 };

inline constexpr std::size_t kMaxPieces = 8;

// In the two-sided mode the worker asks the client, on the regions' queue pair, to do its half of a
// transfer. Each piece is one SEND, into a receive that is already posted at its destination.
//
//   to the worker   request →   ← pieces
//   to the client   request →   ← ready   pieces →   ← landed
struct TransferRequest {
  std::uint64_t address = 0;
  std::uint64_t key = 0;
  Direction direction{};
  std::uint32_t count = 0;
  std::array<std::uint32_t, kMaxPieces> sizes{};  // of at most kMaxBulk bytes each
};
static_assert(sizeof(TransferRequest) == 56);

// "Ready" and "landed" are this many bytes, which mean nothing.
inline constexpr std::size_t kNoteBytes = 8;

}  // namespace rgpu::verbs
