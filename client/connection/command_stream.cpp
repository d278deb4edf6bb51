#include "client/connection/command_stream.hpp"

#include <sys/prctl.h>

#include "proto/base/settings.hpp"

namespace rgpu::client {

namespace {

constexpr std::size_t kMostFrees = 64;
constexpr std::chrono::milliseconds kLongestKeep{10};

// Packing may add a third to short commands, but only a few bytes to a long one.
static_assert(3 * CommandStream::kFlushBytes + kMaxCommand <= kMaxBody);

}  // namespace

std::chrono::microseconds CommandStream::flush_delay() {
  return std::chrono::microseconds(number_setting("RGPU_FLUSH_US", 60'000'000, 100));
}

void CommandStream::make_room(Lock& lock, const Lane& lane, bool for_bulk) {
  bool stalled = false;
  while (!connection_.failed()) {
    const bool out_of_credit = is_out_of_credit(lane);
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

void CommandStream::submit(Lock& lock, Lane& lane, const Submission& submission) {
  if (submission.how.frees && !submission.waits && keep_back(lane, *submission.how.frees)) return;
  make_room(lock, lane, !submission.bulk.empty());
  if (connection_.failed()) return;

  const bool starts_batch = batch_.empty();
  if (!frees_.empty() && !may_pass_frees(lane, submission.how.passes_frees_of)) append_frees();
  append(lane, lane.command.bytes(), frees_.empty() ? 0 : kFreesFollow);
  lane.bytes_sent += submission.bulk.size();
  if (submission.waits) {
    lane.waiting = true;
    lane.bytes_awaited = lane.bytes_sent;
    last_waits_ = &lane;
    frees_due_ = Clock::time_point::max();
  }
  if (submission.waits || !submission.bulk.empty()) {
    flush(lock, submission.bulk, submission.how.is_stable);
  } else if (starts_batch) {
    due_ = Clock::now() + delay_;
    wake_timer();
  }
}

void CommandStream::append(Lane& lane, Bytes command, std::uint8_t hints) {
  const std::size_t start = batch_.size();
  batch_.append(command);
  batch_.data()[start + offsetof(CommandHeader, hints)] |= std::byte{hints};
  lane.bytes_sent += command.size();
  if (std::exchange(last_waits_, nullptr) != nullptr) overtake_ = serial_;
  ++serial_;
}

bool CommandStream::may_pass_frees(const Lane& lane, std::uint64_t context) const {
  return std::ranges::all_of(frees_, [&](const Free& free) {
    return free.lane == &lane && free.allocation.context == context;
  });
}

CommandStream::Clock::time_point CommandStream::frees_due_from_now() const {
  return Clock::now() + std::max<Clock::duration>(kLongestKeep, delay_);
}

void CommandStream::wake_timer() {
  if (std::exchange(timer_parked_, false)) timer_.notify_one();
}

// They will be appended without a look at the lane's credit.
bool CommandStream::keep_back(Lane& lane, const FreedBlock& allocation) {
  if (frees_.size() == kMostFrees || lane.command.size() != sizeof(Free::command) ||
      lane.bytes_sent - lane.bytes_run > kLaneWindow / 2) {
    return false;
  }
  if (frees_.empty() || frees_due_ == Clock::time_point::max()) frees_due_ = frees_due_from_now();
  frees_.push_back(
      {&lane, allocation, Reader(lane.command.bytes()).get<decltype(Free::command)>()});
  wake_timer();
  return true;
}

std::uint64_t CommandStream::take_back(const Lane& lane, std::uint64_t context,
                                       std::uint64_t size) {
  const auto found = std::ranges::find_if(frees_, [&](const Free& free) {
    return free.lane == &lane && free.allocation.context == context && free.allocation.size == size;
  });
  if (found == frees_.end()) return 0;
  const std::uint64_t address = found->allocation.address;
  frees_.erase(found);
  return address;
}

void CommandStream::append_frees() {
  for (const Free& free : frees_)
    append(*free.lane, free.command, &free == &frees_.back() ? 0 : kFreesFollow);
  frees_.clear();
}

void CommandStream::answered(const Lane& lane) {
  if (last_waits_ == &lane) last_waits_ = nullptr;
  if (frees_.empty() || frees_due_ != Clock::time_point::max()) return;
  frees_due_ = frees_due_from_now();
  wake_timer();
}

// Shared memory is faster than packing, and a short batch takes one packet either way.
Frame CommandStream::frame_of_leaving(Bytes bulk) {
  constexpr std::size_t kWorthPacking = 1 << 10;
  if (leaving_.size() < kWorthPacking || connection_.transport() == Transport::kShm) {
    return {FrameType::kCommands, leaving_.bytes(), bulk};
  }
  packed_.clear();
  packer_.pack(leaving_.bytes(), packed_);
  return {FrameType::kPackedCommands, packed_.bytes(), bulk};
}

// With bulk, make_room has seen that nobody is sending, so its command stays last in the frame.
void CommandStream::flush(Lock& lock, Bytes bulk, bool is_stable) {
  const std::uint64_t wanted = serial_;
  connection_.changed().wait(lock,
                             [&]() RGPU_LOCKED { return !sending_ || serial_taken_ >= wanted; });
  if (serial_taken_ >= wanted) return;

  sending_ = true;
  serial_taken_ = serial_;
  std::swap(batch_, leaving_);
  batch_.clear();
  if (const std::uint64_t waiting = std::exchange(overtake_, 0)) {
    connection_.send_side(lock, {FrameType::kOvertake, bytes_of(waiting)});
  }
  connection_.send_commands(lock, frame_of_leaving(bulk), is_stable);
  sending_ = false;
  connection_.changed().notify_all();
}

// Waking a thread costs the caller a system call, so this one keeps looking by itself for as long
// as commands keep coming, and parks after one quiet period.
void CommandStream::flush_when_due(Lock& lock) {
  prctl(PR_SET_TIMERSLACK, 10'000);
  std::uint64_t seen = 0;
  while (!connection_.failed()) {
    const auto now = Clock::now();
    if (!frees_.empty() && now >= frees_due_) {
      append_frees();
      flush(lock);
    } else if (!batch_.empty() && now >= due_) {
      flush(lock);
    } else if (!batch_.empty() || std::exchange(seen, serial_) != serial_) {
      timer_.wait_until(lock, batch_.empty() ? now + delay_ : due_);
    } else {
      timer_parked_ = true;
      timer_.wait_until(lock,
                        std::min(now + std::chrono::hours(1),
                                 frees_.empty() ? Clock::time_point::max() : frees_due_),
                        [this]() RGPU_LOCKED { return !timer_parked_ || connection_.failed(); });
    }
  }
}

}  // namespace rgpu::client
