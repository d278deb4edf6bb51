#include "proto/link/backlog.hpp"

namespace rgpu {

void Backlog::add(std::uint64_t sequence, std::initializer_list<Bytes> parts, Bytes bulk,
                  Pledge pledge) {
  const std::size_t offset = copies_.size();
  for (const Bytes part : parts) copies_.append(part);
  if (!pledge) copies_.append(std::exchange(bulk, {}));
  const std::size_t copied = copies_.size() - offset;
  entries_.push_back({sequence, end_, offset, copied, bulk, std::move(pledge)});
  end_ += copied + bulk.size();
}

void Backlog::drop_up_to(std::uint64_t sequence) {
  for (; first_ < entries_.size() && entries_[first_].sequence <= sequence; ++first_) {
    entries_[first_].pledge.reset();
  }
  if (first_ == entries_.size()) {
    begin_ = end_;
    first_ = 0;
    entries_.clear();
    copies_.clear();
    return;
  }
  begin_ = entries_[first_].position;
  // Only when far less is left than has gone, so that few bytes are copied a second time.
  if (entries_[first_].offset > copies_.size() / 8 * 7) compact();
}

void Backlog::compact() {
  const std::size_t gone = entries_[first_].offset;
  copies_.drop_front(gone);
  entries_.erase(entries_.begin(), entries_.begin() + static_cast<std::ptrdiff_t>(first_));
  first_ = 0;
  for (Entry& entry : entries_) entry.offset -= gone;
}

Bytes Backlog::at(std::uint64_t position) const {
  if (position < begin_ || position >= end_) {
    throw ProtocolError("the peer asks for bytes that were never sent, or that it has had");
  }
  const Entry& entry =
      *std::prev(std::ranges::upper_bound(entries_, position, {}, &Entry::position));
  const std::size_t into = position - entry.position;
  return into < entry.copied ? copies_.bytes().subspan(entry.offset + into, entry.copied - into)
                             : entry.pledged.subspan(into - entry.copied);
}

}  // namespace rgpu
