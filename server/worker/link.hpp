// The worker's two channels. Any thread may send. A worker lives exactly as long as its link.
#pragma once

#include <memory>
#include <mutex>
#include <thread>

#include "proto/link/channel.hpp"

namespace rgpu::worker {

// The client reads the command channel only while a call waits, or when it is told to.
enum class Audience {
  kWaitingCall,  // a reply is sure to follow, and small frames may leave with it
  kNobody,
};

class Link {
 public:
  Link(std::unique_ptr<Channel> commands, std::unique_ptr<Channel> side)
      : commands_(std::move(commands)), side_(std::move(side)) {}

  // For receiving.
  Channel& commands() { return *commands_; }
  Channel& side() { return *side_; }

  void send(const Frame& frame, Audience audience);
  void send_side(const Frame& frame);

  // Runs the body, and ends the process if it throws. Wraps all that a thread of ours does.
  template <class Body>
  void guard(Body body) noexcept {
    try {
      body();
    } catch (const LinkError&) {
      leave();
    } catch (const std::exception& error) {
      refuse(error.what());
    }
  }

  template <class Body>
  void start_thread(const char* name, Body body) {
    std::thread([this, name, body] {
      pthread_setname_np(pthread_self(), name);
      guard(body);
    }).detach();
  }

 private:
  [[noreturn]] void leave();
  [[noreturn]] void refuse(const char* reason);

  std::unique_ptr<Channel> commands_;
  std::unique_ptr<Channel> side_;
  std::mutex commands_sender_;  // taken before side_sender_
  std::mutex side_sender_;
  std::size_t queued_ = 0;
};

}  // namespace rgpu::worker
