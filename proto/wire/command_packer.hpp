// Shortens a batch of commands. A launch is mostly the same as its kernel's last, so each end keeps
// the last command of each sort, and only the words that differ from it travel.
//
// A packed command starts with a 16-bit slot and its 32-bit size. Without a slot, its bytes follow.
// Otherwise, for each 32 words of 4 bytes, a 32-bit mask follows, and then the words that it marks.
// The others are those in the slot, which is all zeros when its size changes.
#pragma once

#include <vector>

#include "proto/wire/codec.hpp"

namespace rgpu {

// Both ends must see every packed batch, in order.
class CommandPacker {
 public:
  // Each appends to `out`. The second throws ProtocolError.
  void pack(Bytes commands, Buffer& out);
  void unpack(Bytes packed, Buffer& out);

 private:
  static constexpr std::uint16_t kSlots = 1024;
  static constexpr std::uint16_t kNoSlot = kSlots;
  static constexpr std::size_t kLargest = 8 << 10;

  std::vector<std::uint32_t>& words_of(std::uint16_t slot, std::size_t size);

  std::vector<std::vector<std::uint32_t>> slots_;
};

}  // namespace rgpu
