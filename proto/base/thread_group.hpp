// Detached threads whose end can be waited for. A process may exit, or fork, while they run.
#pragma once

#include <pthread.h>

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace rgpu {

class ThreadGroup {
 public:
  // The body must not throw. The name has at most 15 characters.
  void start(const char* name, std::function<void()> body) {
    const std::lock_guard lock(mutex_);
    std::thread([this, name, body = std::move(body)]() mutable {
      pthread_setname_np(pthread_self(), name);
      body();
      body = nullptr;  // what it holds may belong to the group's owner
      const std::lock_guard last(mutex_);
      if (--running_ == 0) ended_.notify_all();
    }).detach();
    ++running_;
  }

  void wait() {
    std::unique_lock lock(mutex_);
    ended_.wait(lock, [this] { return running_ == 0; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable ended_;
  std::size_t running_ = 0;
};

}  // namespace rgpu
