// The bytes that one end has sent on a channel, until the other is known to have them.
#pragma once

#include <vector>

#include "proto/link/pledge.hpp"

namespace rgpu {

// A position counts the bytes before it, from the first that was added.
class Backlog {
 public:
  std::uint64_t end() const { return end_; }
  std::uint64_t size() const { return end_ - begin_; }

  // Frames up to this sequence number. All is copied but bulk that has a pledge.
  void add(std::uint64_t sequence, std::initializer_list<Bytes> parts, Bytes bulk, Pledge pledge);
  void drop_up_to(std::uint64_t sequence);

  // Some of the bytes from there on. Throws ProtocolError if they are not kept.
  Bytes at(std::uint64_t position) const;

 private:
  struct Entry {
    std::uint64_t sequence = 0;
    std::uint64_t position = 0;
    std::size_t offset = 0;  // in copies_
    std::size_t copied = 0;
    Bytes pledged;  // follows what is copied
    Pledge pledge;
  };

  void compact();

  // Both keep their room, so that a steady exchange allocates nothing.
  std::vector<Entry> entries_;
  Buffer copies_;
  std::size_t first_ = 0;
  std::uint64_t begin_ = 0;
  std::uint64_t end_ = 0;
};

}  // namespace rgpu
