// The worker's two channels. Any thread may send. A worker lives exactly as long as they do.
#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "proto/base/thread_group.hpp"
#include "proto/link/resumption.hpp"
#include "server/worker/dispatch/stopwatch.hpp"

namespace rgpu::worker {

// The client reads the command channel only while a call waits, or when it is told to.
enum class Audience {
  kWaitingCall,  // a reply is sure to follow, and small frames may leave with it
  kNobody,
};

class Link {
 public:
  Link(Channels channels, bool lasts);

  // The process is there for this link alone: it exits when the link ends, and what it prints is
  // the client's. Must come before any thread is started.
  void take_process() { has_process_ = true; }
  bool has_process() const { return has_process_; }

  // Null unless the connection lasts.
  Resumption* resumption() { return resumption_ ? &*resumption_ : nullptr; }

  Stopwatch& stopwatch() { return stopwatch_; }

  // For receiving.
  Channel& commands() { return *commands_; }
  Channel& side() { return *side_; }

  void send(const Frame& frame, Audience audience, StableBuffer stable = {});
  void send_side(const Frame& frame);

  // The ticket's span is no longer in use. The client is told with the next reply. 0 is no ticket.
  void note_finished(std::uint64_t ticket);

  // What is added here reaches the client's --stats with the next frame.
  CopyCount& copies() { return copies_; }

  // Runs the body, and ends the link if it throws. Wraps all that a thread of ours does.
  template <class Body>
  void guard(const Body& body) noexcept {
    try {
      body();
    } catch (const LinkError&) {
      leave();
    } catch (const std::exception& error) {
      refuse(error.what());
    }
  }

  template <class Body>
  void start_thread(const char* name, const Body& body) {
    threads_.start(name, [this, body] { guard(body); });
  }

  void await_threads() { threads_.wait(); }

 private:
  void send_locked(const Frame& frame, Audience audience, StableBuffer stable = {});
  void send_finished(Audience audience);
  void leave();
  void refuse(const char* reason);
  void shut_down();

  std::unique_ptr<Channel> commands_;
  std::unique_ptr<Channel> side_;
  std::optional<Resumption> resumption_;
  Stopwatch stopwatch_;
  std::mutex commands_sender_;  // taken before side_sender_
  std::mutex side_sender_;
  std::size_t queued_ = 0;
  Buffer finished_;
  CopyCount copies_ = 0;
  ThreadGroup threads_;
  bool has_process_ = false;
};

}  // namespace rgpu::worker
