// The worker's two channels. Any thread may send. A worker lives exactly as long as they do.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <thread>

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

  // Runs the body, and ends the process if it throws. Wraps all that a thread of ours does.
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
    std::thread([this, name, body] {
      pthread_setname_np(pthread_self(), name);
      guard(body);
    }).detach();
  }

 private:
  void send_locked(const Frame& frame, Audience audience, StableBuffer stable = {});
  void send_finished(Audience audience);
  [[noreturn]] void leave();
  [[noreturn]] void refuse(const char* reason);

  std::unique_ptr<Channel> commands_;
  std::unique_ptr<Channel> side_;
  std::optional<Resumption> resumption_;
  Stopwatch stopwatch_;
  std::mutex commands_sender_;  // taken before side_sender_
  std::mutex side_sender_;
  std::size_t queued_ = 0;
  Buffer finished_;
  CopyCount copies_ = 0;
};

}  // namespace rgpu::worker
