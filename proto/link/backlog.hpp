// The bytes that one end has sent on a channel, until the other is known to have them.
#pragma once

#include <vector>

#include "proto/base/mapping.hpp"
#include "proto/link/stable_buffer.hpp"

namespace rgpu {

// A position counts the bytes before it, from the first that was added.
class Backlog {
 public:
  static constexpr std::size_t kBlockBytes = 128 << 10;

  std::uint64_t end() const { return end_; }
  std::uint64_t size() const { return end_ - begin_; }

  // Frames up to this sequence number. All is copied but bulk in a stable buffer.
  void add(std::uint64_t sequence, std::initializer_list<Bytes> parts, Bytes bulk,
           StableBuffer stable);
  void drop_up_to(std::uint64_t sequence);

  // Some of the bytes from there on. Throws ProtocolError if they are not kept.
  Bytes at(std::uint64_t position) const;

  // Copies go into blocks, which are used again, so that a steady exchange allocates nothing.
  // trim() gives the system those that have not been needed since it was last called.
  std::size_t spare_blocks() const { return spare_.size(); }
  void trim();

 private:
  struct Piece {
    std::uint64_t sequence = 0;
    std::uint64_t position = 0;
    Bytes bytes;
    StableBuffer stable{};
    Mapping block{};  // if it is the last piece in one
  };

  void copy(std::uint64_t sequence, Bytes bytes);
  Mapping take_block();

  std::vector<Piece> pieces_;
  std::size_t first_ = 0;
  std::uint64_t begin_ = 0;
  std::uint64_t end_ = 0;

  Mapping open_;
  std::size_t filled_ = 0;
  std::vector<Mapping> spare_;
  std::size_t fewest_spare_ = 0;
};

}  // namespace rgpu
