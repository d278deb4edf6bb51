#include "proto/link/backlog.hpp"

namespace rgpu {

void Backlog::add(std::uint64_t sequence, std::initializer_list<Bytes> parts, Bytes bulk,
                  StableBuffer stable) {
  for (const Bytes part : parts) copy(sequence, part);
  if (!stable) return copy(sequence, bulk);
  pieces_.push_back({sequence, end_, bulk, std::move(stable)});
  end_ += bulk.size();
}

// The parts of a frame that lie in one block make one piece.
void Backlog::copy(std::uint64_t sequence, Bytes bytes) {
  while (!bytes.empty()) {
    if (!open_) open_ = take_block();
    if (filled_ == 0 || pieces_.back().sequence != sequence)
      pieces_.push_back({sequence, end_, open_.bytes().subspan(filled_, 0)});
    Piece& piece = pieces_.back();
    const std::size_t count = std::min(bytes.size(), kBlockBytes - filled_);
    std::memcpy(open_.data() + filled_, bytes.data(), count);
    piece.bytes = {piece.bytes.data(), piece.bytes.size() + count};
    bytes = bytes.subspan(count);
    end_ += count;
    filled_ = (filled_ + count) % kBlockBytes;
    if (filled_ == 0) piece.block = std::exchange(open_, {});
  }
}

Mapping Backlog::take_block() {
  if (spare_.empty()) {
    Mapping fresh = Mapping::anonymous(kBlockBytes);
    if (!fresh) throw std::bad_alloc();
    return fresh;
  }
  Mapping block = std::move(spare_.back());
  spare_.pop_back();
  fewest_spare_ = std::min(fewest_spare_, spare_.size());
  return block;
}

void Backlog::drop_up_to(std::uint64_t sequence) {
  for (; first_ < pieces_.size() && pieces_[first_].sequence <= sequence; ++first_) {
    Piece& piece = pieces_[first_];
    piece.stable.reset();
    if (piece.block) spare_.push_back(std::move(piece.block));
    begin_ += piece.bytes.size();
  }
  if (first_ <= pieces_.size() / 2) return;
  pieces_.erase(pieces_.begin(), pieces_.begin() + static_cast<std::ptrdiff_t>(first_));
  first_ = 0;
  if (pieces_.empty()) filled_ = 0;
}

void Backlog::trim() {
  spare_.erase(spare_.begin(), spare_.begin() + static_cast<std::ptrdiff_t>(fewest_spare_));
  fewest_spare_ = spare_.size();
}

Bytes Backlog::at(std::uint64_t position) const {
  if (position < begin_ || position >= end_) {
    throw ProtocolError("the peer asks for bytes that were never sent, or that it has had");
  }
  const Piece& piece =
      *std::prev(std::ranges::upper_bound(pieces_, position, {}, &Piece::position));
  return piece.bytes.subspan(position - piece.position);
}

}  // namespace rgpu
