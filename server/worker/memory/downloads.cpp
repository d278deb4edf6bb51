#include "server/worker/memory/downloads.hpp"

#include <chrono>

namespace rgpu::worker {

void deliver(Link& link, const Piece& piece, Block block, Audience audience) {
  const Frame frame{FrameType::kDelivery, bytes_of(piece), block.bytes()};
  link.send(frame, audience, block.give_as_stable());
}

void Downloads::add(Piece piece, Block block, bool hurry) {
  enqueue({Way::kFrame, piece, std::move(block)}, hurry);
}

void Downloads::add_write(const RegionSpan& span, std::uint64_t ticket, Block block, bool hurry) {
  enqueue({Way::kWrite, {ticket}, std::move(block), span}, hurry);
}

void Downloads::add_mark(std::uint64_t ticket, Block block) {
  enqueue({Way::kMark, {ticket}, std::move(block)}, false);
}

void Downloads::add_record(const EventRecord& record, Block block) {
  enqueue({Way::kRecord, {record.event, record.number}, std::move(block)}, true);
}

void Downloads::enqueue(Download download, bool hurry) {
  const std::lock_guard lock(mutex_);
  pending_.push_back(std::move(download));
  ++added_;
  hurried_ = hurried_ || hurry;
  if (std::exchange(parked_, false) || hurry) wake_.notify_one();
}

// Pieces that lie one after another in a span go in one chain.
std::size_t Downloads::write(std::span<Download> downloads) {
  std::size_t written = 0;
  auto is_write = [&] {
    return written < downloads.size() && downloads[written].way == Way::kWrite;
  };
  while (is_write()) {
    RegionSpan span = downloads[written].span.part(0, 0);
    std::array<verbs::LocalPiece, verbs::kMaxPieces> pieces;
    std::size_t count = 0;
    for (; count < pieces.size() && is_write() && downloads[written].span.key == span.key &&
           downloads[written].span.address == span.address + span.size;
         ++written) {
      pieces[count++] = transfers_->piece_of(downloads[written].block);
      span.size += downloads[written].span.size;
    }
    writes_.push_back(
        transfers_->begin(verbs::Direction::kToClient, span, std::span(pieces).first(count)));
  }
  for (const RegionTransfers::Move& move : writes_) transfers_->finish(move);
  writes_.clear();
  return written;
}

void Downloads::deliver_finished(Audience audience) {
  const std::lock_guard one_deliverer(delivering_);
  {
    // Newest first: if a download is seen to be done, so is each that it followed, and two to the
    // same address cannot leave in the wrong order.
    const std::lock_guard lock(mutex_);
    for (auto next = pending_.rbegin(); next != pending_.rend(); ++next) {
      next->finished = next->block.done();
    }
    for (Download& download : pending_) {
      if (download.finished) leaving_.push_back(std::move(download));
    }
    std::erase_if(pending_, [](const Download& download) { return download.finished; });
  }
  std::size_t written_up_to = 0;
  for (std::size_t i = 0; i < leaving_.size(); ++i) {
    if (i >= written_up_to) written_up_to = i + write(std::span(leaving_).subspan(i));
    Download download = std::move(leaving_[i]);
    if (download.way == Way::kFrame) {
      deliver(link_, download.piece, std::move(download.block), audience);
    } else if (download.way == Way::kRecord) {
      const EventRecord record{download.piece.ticket, download.piece.offset};
      link_.send({FrameType::kRecordDone, bytes_of(record)}, audience);
    } else {
      link_.note_finished(download.piece.ticket);
    }
  }
  leaving_.clear();
}

void Downloads::forget(HandleId context) {
  deliver_finished(Audience::kWaitingCall);
  std::vector<std::uint64_t> tickets;
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(pending_, [&](const Download& download) {
      if (download.block.context() != context) return false;
      if (download.way != Way::kRecord) tickets.push_back(download.piece.ticket);
      return true;
    });
  }
  for (const std::uint64_t ticket : tickets) {
    link_.send({FrameType::kDropped, bytes_of(ticket)}, Audience::kWaitingCall);
  }
}

// Small downloads nearly always leave with the next reply. For them the sender thread only looks
// now and then, and stays awake while they keep coming, so that a steady step never has to wake it.
// A program may be polling an event, so the pause stays a small part of the time that it has
// waited.
void Downloads::run_sender() {
  constexpr std::chrono::nanoseconds kShortest{50'000};
  constexpr std::chrono::nanoseconds kLongest{10'000'000};
  auto pause = kLongest;
  std::uint64_t seen = 0;
  for (std::unique_lock lock(mutex_); !stopped_;) {
    if (std::exchange(seen, added_) == added_ && pending_.empty()) {
      parked_ = true;
      wake_.wait(lock, [this] { return !parked_ || stopped_; });
    }
    wake_.wait_for(lock, pause, [this] { return hurried_ || stopped_; });
    const bool has_record = std::ranges::count(pending_, Way::kRecord, &Download::way) != 0;
    pause = std::exchange(hurried_, false)
                ? kShortest
                : std::min(pause + pause / (has_record ? 64 : 4), kLongest);
    lock.unlock();
    deliver_finished(Audience::kNobody);
    lock.lock();
    if (pending_.empty()) pause = kLongest;
  }
}

void Downloads::stop_sender() {
  const std::lock_guard lock(mutex_);
  stopped_ = true;
  wake_.notify_one();
}

}  // namespace rgpu::worker
