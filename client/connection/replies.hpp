// Reads the command channel. A thread that waits does the reading itself, so that a reply wakes
// one thread and not two. When several wait, one reads and wakes the others.
#pragma once

#include <vector>

#include "client/connection/connection.hpp"
#include "client/connection/host_work.hpp"
#include "client/connection/lane.hpp"

namespace rgpu::client {

class Replies {
 public:
  // Takes a frame that only the shim understands, or returns false.
  using Listener = std::function<bool(Lock&, FrameType, Reader)>;

  Replies(Connection& connection, const Lanes& lanes, HostWork& host_work, Listener listener)
      : connection_(connection),
        lanes_(lanes),
        host_work_(host_work),
        listener_(std::move(listener)) {}

  // Each returns early if the link fails, but never while a download is still being written.
  void await_reply(Lock& lock, Lane& lane) RGPU_LOCKED;
  void await_frame(Lock& lock, std::uint64_t sequence) RGPU_LOCKED;

  std::uint64_t last_frame() const RGPU_LOCKED { return last_frame_; }

 private:
  template <class Done>
  void read_until(Lock& lock, std::condition_variable& wake, Done done) RGPU_LOCKED;
  void read_frame(Lock& lock) RGPU_LOCKED;

  Connection& connection_;
  const Lanes& lanes_;
  HostWork& host_work_;
  Listener listener_;
  bool reading_ RGPU_GUARDED = false;
  std::vector<std::condition_variable*> followers_ RGPU_GUARDED;
  Buffer body_;
  std::uint64_t last_frame_ RGPU_GUARDED = 0;
};

}  // namespace rgpu::client
