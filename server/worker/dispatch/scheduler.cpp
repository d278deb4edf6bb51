#include "server/worker/dispatch/scheduler.hpp"

#include <chrono>

#include "proto/base/text.hpp"

namespace rgpu::worker {

// The client announces what follows a waiting command, but cannot know that a deferred one is
// stuck. So the standby also takes over when it sees the same command running twice.
void Scheduler::run() {
  constexpr std::chrono::milliseconds kWhenActive{5};
  constexpr std::chrono::milliseconds kWhenIdle{100};
  Lock lock(mutex_);
  for (std::uint64_t seen = 0; !stopped_;) {
    if (reader_ == nullptr) read(lock, nullptr);
    const bool active =
        std::exchange(seen, last_started_) != last_started_ || on_the_spot_ != nullptr;
    const bool relieved = standby_.wait_for(lock, active ? kWhenActive : kWhenIdle,
                                            [this] { return reader_ == nullptr || stopped_; });
    if (!relieved && on_the_spot_ != nullptr && on_the_spot_->serial == seen &&
        on_the_spot_->header.waits == 0) {
      relieve_reader();
    }
  }
}

void Scheduler::stop() {
  const Lock lock(mutex_);
  stopped_ = true;
  standby_.notify_one();
  progress_.notify_all();
  for (const auto& [id, lane] : lanes_) lane->wake.notify_one();
}

void Scheduler::overtake(std::uint64_t serial) {
  const Lock lock(mutex_);
  overtake_up_to_ = std::max(overtake_up_to_, serial);
  if (on_the_spot_ != nullptr && on_the_spot_->header.waits != 0 &&
      on_the_spot_->serial <= serial) {
    relieve_reader();
  }
}

Scheduler::Lane& Scheduler::lane_for(std::uint32_t id) {
  std::shared_ptr<Lane>& lane = lanes_[id];
  if (lane) return *lane;
  if (lanes_.size() > kMaxLanes) {
    throw ProtocolError(text("more than ", kMaxLanes, " live threads have called CUDA"));
  }
  lane = std::make_shared<Lane>();
  lane->id = id;
  worker_.link.start_thread("rgpu-lane", [this, own = lane] { run_lane(*own); });
  return *lane;
}

void Scheduler::run_lane(Lane& lane) {
  Lock lock(mutex_);
  while (!lane.state.closed) {
    lane.wake.wait(lock, [&] { return reader_ == &lane || !lane.backlog.empty() || stopped_; });
    if (stopped_) return;
    if (reader_ == &lane) {
      read(lock, &lane);
    } else {
      run_from_backlog(lock, lane);
    }
  }
  if (!lane.backlog.empty()) throw ProtocolError("a command follows the end of its thread");
  lanes_.erase(lane.id);
}

void Scheduler::read(Lock& lock, Lane* self) {
  while (reader_ == self) {
    if (inbox_.empty()) {
      lock.unlock();
      inbox_.fetch();
      lock.lock();
    }
    const CommandHeader header = inbox_.peek();
    Lane& lane = self != nullptr && self->id == header.lane ? *self : lane_for(header.lane);
    std::vector<Blocker> blockers = blockers_of(header);
    if (!blockers.empty() || busy_.contains(&lane)) {
      add_to_backlog(lane, std::move(blockers));
      if (&lane == self) make_reader(nullptr);
    } else if (&lane != self) {
      make_reader(&lane);
    } else {
      run_on_the_spot(lock, lane);
    }
  }
}

void Scheduler::run_on_the_spot(Lock& lock, Lane& lane) {
  Command command = inbox_.pop();
  on_the_spot_ = &command;
  last_started_ = command.serial;
  if (command.header.waits != 0 && command.serial <= overtake_up_to_) relieve_reader();
  lock.unlock();
  // Guarded here, so that no exception destroys the command while other threads can see it.
  worker_.link.guard([&] { execute(worker_, lane.state, command); });
  lock.lock();
  if (reader_ != &lane) return finish(lane, command);
  on_the_spot_ = nullptr;
  if (lane.state.closed) make_reader(nullptr);
}

void Scheduler::run_from_backlog(Lock& lock, Lane& lane) {
  Queued next = std::move(lane.backlog.front());
  lane.backlog.pop_front();
  for (const Blocker& blocker : next.blockers) {
    progress_.wait(
        lock, [&] { return stopped_ || blocker.lane->footprint.has_finished(blocker.serial); });
    if (stopped_) return;
  }
  lane.backlog_bytes -= next.command.size();
  lock.unlock();
  execute(worker_, lane.state, next.command);
  lock.lock();
  finish(lane, next.command);
}

void Scheduler::finish(Lane& lane, const Command& command) {
  lane.footprint.finish(command.header, command.serial);
  lane.frame.reset();
  if (lane.backlog.empty()) busy_.erase(&lane);
  progress_.notify_all();
}

std::vector<Scheduler::Blocker> Scheduler::blockers_of(const CommandHeader& header) const {
  std::vector<Blocker> blockers;
  for (const Lane* other : busy_) {
    if (other->id == header.lane) continue;
    if (const std::uint64_t serial = other->footprint.blocker_of(header)) {
      blockers.push_back({other->shared_from_this(), serial});
    }
  }
  return blockers;
}

void Scheduler::add_to_backlog(Lane& lane, std::vector<Blocker> blockers) {
  if (lane.backlog_bytes >= kLaneWindow) throw ProtocolError("commands came without credit");
  Queued& queued = lane.backlog.emplace_back(Queued{inbox_.pop(), {}, std::move(blockers)});
  queued.arguments.append(queued.command.arguments);
  queued.command.arguments = queued.arguments.bytes();
  lane.backlog_bytes += queued.command.size();
  lane.footprint.add(queued.command.header, queued.command.serial);
  busy_.insert(&lane);
  lane.wake.notify_one();
}

void Scheduler::make_reader(Lane* lane) {
  reader_ = lane;
  (lane != nullptr ? lane->wake : standby_).notify_one();
}

void Scheduler::relieve_reader() {
  reader_->footprint.add(on_the_spot_->header, on_the_spot_->serial);
  reader_->frame = inbox_.share();
  busy_.insert(reader_);
  on_the_spot_ = nullptr;
  make_reader(nullptr);
}

}  // namespace rgpu::worker
