// Gives a lasting connection a new link whenever its link breaks, and gives up on a server that is
// silent for too long.
#pragma once

#include <vector>

#include "client/connection/connection.hpp"
#include "client/connection/dial.hpp"

namespace rgpu::client {

// Time is counted in ticks, not read from a clock, so that what this process spends stopped is not
// held against the server.
class Reconnector {
 public:
  explicit Reconnector(Connection& connection) : connection_(connection) {
    connection.wake_on_failure(has_socket_);
  }

  // The body of its thread. `on_link` is called for each new one.
  void run(Lock& lock, const std::function<void()>& on_link) RGPU_LOCKED;

  // For another thread: waits for the next, and acts on it.
  void tick(Lock& lock) RGPU_LOCKED;
  void hear_server() RGPU_LOCKED { silent_ticks_ = 0; }

 private:
  using Clock = std::chrono::steady_clock;

  struct Outage {
    std::string cause;
    std::string obstacle{};  // of the last attempt
    Clock::time_point began = Clock::now();
    bool is_told = false;
    bool has_reached_server = false;
    bool needs_new_worker = false;
    int attempts = 0;
  };

  void reconnect(Lock& lock, const Positions& own) RGPU_LOCKED;
  bool try_transport(Lock& lock, Transport transport, Positions own) RGPU_LOCKED;
  void attempt(Lock& lock, Transport transport, const Errand& errand, const Positions& own)
      RGPU_LOCKED;
  void judge(Lock& lock, const std::string& obstacle, bool has_read_nothing) RGPU_LOCKED;
  void tell_start() RGPU_LOCKED;
  void watch_attempt(Lock& lock) RGPU_LOCKED;
  void end_attempt() RGPU_LOCKED;

  Connection& connection_;
  int silent_ticks_ RGPU_GUARDED = 0;
  std::optional<Outage> outage_ RGPU_GUARDED;
  std::uint64_t attempts_ RGPU_GUARDED = 0;
  int new_workers_ RGPU_GUARDED = 0;

  // The present attempt's, which are shut down when one has ended, or it has taken too long.
  std::vector<Fd> sockets_ RGPU_GUARDED;
  std::condition_variable has_socket_;
  std::uint64_t doomed_attempt_ RGPU_GUARDED = 0;
  int ticks_left_ RGPU_GUARDED = 0;
};

}  // namespace rgpu::client
