#include "server/worker/downloads.hpp"

#include <chrono>

namespace rgpu::worker {

void Downloads::add(Piece piece, Block block, bool hurry) {
  const std::lock_guard lock(mutex_);
  pending_.push_back({piece, std::move(block)});
  ++added_;
  hurried_ = hurried_ || hurry;
  if (std::exchange(parked_, false) || hurry) wake_.notify_one();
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
  for (Download& download : leaving_) {
    const Block block = std::move(download.block);
    link_.send({FrameType::kDelivery, bytes_of(download.piece), block.bytes()}, audience);
  }
  leaving_.clear();
}

void Downloads::forget(Name context) {
  deliver_finished(Audience::kWaitingCall);
  std::vector<std::uint64_t> tickets;
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(pending_, [&](const Download& download) {
      if (download.block.context() != context) return false;
      tickets.push_back(download.piece.ticket);
      return true;
    });
  }
  for (const std::uint64_t ticket : tickets) {
    link_.send({FrameType::kDropped, bytes_of(ticket)}, Audience::kWaitingCall);
  }
}

// Small downloads nearly always leave with the next reply. For them the courier only looks now and
// then, and stays awake while they keep coming, so that a steady step never has to wake it.
void Downloads::run_courier() {
  constexpr std::chrono::microseconds kShortest{50};
  constexpr std::chrono::microseconds kLongest{10'000};
  auto pause = kLongest;
  std::uint64_t seen = 0;
  for (std::unique_lock lock(mutex_);;) {
    if (std::exchange(seen, added_) == added_ && pending_.empty()) {
      parked_ = true;
      wake_.wait(lock, [this] { return !parked_; });
    }
    wake_.wait_for(lock, pause, [this] { return hurried_; });
    pause = std::exchange(hurried_, false) ? kShortest : std::min(pause * 5 / 4, kLongest);
    lock.unlock();
    deliver_finished(Audience::kNobody);
    lock.lock();
    if (pending_.empty()) pause = kLongest;
  }
}

}  // namespace rgpu::worker
