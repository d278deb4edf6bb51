// A line on stderr that follows a long upload, if stderr is a terminal.
#pragma once

#include <chrono>
#include <string_view>

#include "client/connection/connection.hpp"

namespace rgpu::client {

class Progress {
 public:
  Progress(std::string_view what, std::size_t total) : what_(what), total_(total) {}

  // Gives up the lock while it writes.
  void reach(Lock& lock, std::size_t done) RGPU_LOCKED;

 private:
  using Clock = std::chrono::steady_clock;

  std::string_view what_;
  std::size_t total_;
  Clock::time_point due_ = Clock::now() + std::chrono::milliseconds(500);
  bool shown_ = false;
};

}  // namespace rgpu::client
