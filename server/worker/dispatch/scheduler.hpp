// Runs each client thread's commands on a thread of its own, since the driver keeps state per
// thread, without a thread switch for each command.
//
// One thread at a time is the reader. If the next command is its own, it runs it on the spot; if
// it is an idle lane's, that lane becomes the reader. So a program that calls from one thread at a
// time is served by one thread at a time. When the reader is stuck in a call and more commands may
// have come, the standby thread, which never calls CUDA, takes over the reading. Commands that
// cannot run yet are then copied to their lanes' backlogs.
#pragma once

#include <condition_variable>
#include <deque>
#include <unordered_set>

#include "server/worker/dispatch/footprint.hpp"
#include "server/worker/dispatch/inbox.hpp"

namespace rgpu::worker {

class Scheduler {
 public:
  explicit Scheduler(Worker& worker) : worker_(worker), inbox_(worker) {}

  // Makes the calling thread the standby, until stop() or the link's end.
  void run();

  // Ends the lanes, without the commands that they have yet to run.
  void stop();

  // The client says that commands follow the waiting command with this serial.
  void overtake(std::uint64_t serial);

 private:
  using Lock = std::unique_lock<std::mutex>;
  struct Lane;

  struct Blocker {
    std::shared_ptr<const Lane> lane;
    std::uint64_t serial = 0;
  };

  struct Queued {
    Command command;
    Buffer arguments;
    std::vector<Blocker> blockers;
  };

  struct Lane : std::enable_shared_from_this<Lane> {
    std::uint32_t id = 0;
    LaneState state;
    std::condition_variable wake;
    std::deque<Queued> backlog;
    std::size_t backlog_bytes = 0;
    Footprint footprint;
    std::shared_ptr<Buffer> frame;  // holds the arguments of the command that it is stuck in
  };

  Lane& lane_for(std::uint32_t id);
  void run_lane(Lane& lane);

  // Returns when this thread is no longer the reader. `self` is null for the standby.
  void read(Lock& lock, Lane* self);
  void run_on_the_spot(Lock& lock, Lane& lane);
  void run_from_backlog(Lock& lock, Lane& lane);
  void finish(Lane& lane, const Command& command);

  std::vector<Blocker> blockers_of(const CommandHeader& header) const;
  void add_to_backlog(Lane& lane, std::vector<Blocker> blockers);
  void make_reader(Lane* lane);
  void relieve_reader();

  Worker& worker_;
  std::mutex mutex_;
  Inbox inbox_;
  std::unordered_map<std::uint32_t, std::shared_ptr<Lane>> lanes_;
  std::unordered_set<Lane*> busy_;  // lanes with a backlog, or stuck in a command

  Lane* reader_ = nullptr;                // null is the standby
  const Command* on_the_spot_ = nullptr;  // what the reader is running
  std::uint64_t last_started_ = 0;
  std::uint64_t overtake_up_to_ = 0;
  bool stopped_ = false;
  std::condition_variable standby_;
  std::condition_variable progress_;
};

}  // namespace rgpu::worker
