#include "client/command_stream.hpp"

#include <sys/prctl.h>

#include <thread>

#include "proto/settings.hpp"

namespace rgpu::client {

static_assert(CommandStream::kFlushBytes + kMaxCommand <= kMaxBody);

std::chrono::microseconds CommandStream::flush_delay() {
  return std::chrono::microseconds(number_setting("RGPU_FLUSH_US", 60'000'000, 100));
}

void CommandStream::make_room(Lock& lock, const Lane& lane, bool for_bulk) {
  bool stalled = false;
  while (!connection_.failed()) {
    const bool out_of_credit = lane.bytes_sent - lane.bytes_run >= kLaneWindow;
    if (batch_.size() >= kFlushBytes || (out_of_credit && !batch_.empty())) {
      flush(lock);
    } else if (out_of_credit || (for_bulk && sending_)) {
      stalled = stalled || out_of_credit;
      connection_.changed().wait(lock);
    } else {
      break;
    }
  }
  if (stalled) count(connection_.counters(), &Counters::round_trips);
}

void CommandStream::submit(Lock& lock, Lane& lane, bool waits, Bytes bulk) {
  make_room(lock, lane, !bulk.empty());
  if (connection_.failed()) return;

  const bool starts_batch = batch_.empty();
  batch_.append(lane.command.bytes());
  lane.bytes_sent += lane.command.size() + bulk.size();
  lane.waiting = waits;
  if (last_waits_ != nullptr) overtake_ = serial_;
  last_waits_ = waits ? &lane : nullptr;
  ++serial_;

  if (waits || !bulk.empty()) {
    flush(lock, bulk);
  } else if (starts_batch) {
    due_ = std::chrono::steady_clock::now() + delay_;
    if (std::exchange(timer_parked_, false)) timer_.notify_one();
  }
}

void CommandStream::answered(const Lane& lane) {
  if (last_waits_ == &lane) last_waits_ = nullptr;
}

// With bulk, make_room has seen that nobody is sending, so its command stays last in the frame.
void CommandStream::flush(Lock& lock, Bytes bulk) {
  const std::uint64_t wanted = serial_;
  connection_.changed().wait(lock, [&] { return !sending_ || serial_taken_ >= wanted; });
  if (serial_taken_ >= wanted) return;

  sending_ = true;
  serial_taken_ = serial_;
  std::swap(batch_, leaving_);
  batch_.clear();
  if (const std::uint64_t waiting = std::exchange(overtake_, 0)) {
    connection_.send_side(lock, {FrameType::kOvertake, bytes_of(waiting)});
  }
  connection_.send_commands(lock, {FrameType::kCommands, leaving_.bytes(), bulk});
  sending_ = false;
  connection_.changed().notify_all();
}

// Waking a thread costs the caller a system call, so this one keeps looking by itself for as long
// as commands keep coming, and parks after one quiet period.
void CommandStream::flush_when_due(Lock& lock) {
  prctl(PR_SET_TIMERSLACK, 10'000);
  std::uint64_t seen = 0;
  while (!connection_.failed()) {
    const auto now = std::chrono::steady_clock::now();
    if (!batch_.empty() && now >= due_) {
      flush(lock);
    } else if (!batch_.empty() || std::exchange(seen, serial_) != serial_) {
      const auto pause = batch_.empty() ? delay_ : due_ - now;
      const Unlocked unlocked(lock);
      std::this_thread::sleep_for(pause);
    } else {
      timer_parked_ = true;
      timer_.wait(lock, [this] { return !timer_parked_; });
    }
  }
}

}  // namespace rgpu::client
