// An event loop for one thread. Callbacks run once, and never after their Timer or Watch is gone.
#pragma once

#include <chrono>
#include <functional>
#include <memory>

namespace rgpu::control {

using Clock = std::chrono::steady_clock;
using Callback = std::function<void()>;

class Loop {
 public:
  Loop();
  ~Loop();

  // Until stop(). It may then be run again. What a callback throws comes out here.
  void run();
  void stop();

  // Runs it after the present callback. Any thread may call this.
  void post(Callback callback);

  // For each one that comes.
  void on_signals(std::initializer_list<int> signals, std::function<void(int)> callback);

 private:
  friend class Timer;
  friend class Watch;
  struct Inside;
  std::unique_ptr<Inside> inside_;
};

class Timer {
 public:
  explicit Timer(Loop& loop);
  ~Timer();

  // In place of an earlier one.
  void after(Clock::duration delay, Callback callback);
  void cancel();
  bool is_set() const;

 private:
  struct Inside;
  std::shared_ptr<Inside> inside_;
};

// Makes the descriptor non-blocking. It must stay open for as long as this lasts.
class Watch {
 public:
  Watch(Loop& loop, int descriptor);
  ~Watch();

  // Each in place of an earlier one. An error or a hang-up counts too.
  void when_readable(Callback callback);
  void when_writable(Callback callback);

 private:
  struct Inside;
  std::shared_ptr<Inside> inside_;
};

}  // namespace rgpu::control
