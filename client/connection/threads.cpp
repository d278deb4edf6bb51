#include "client/connection/threads.hpp"

#include <pthread.h>

#include <csignal>

namespace rgpu::client {
namespace {

// A new thread inherits its creator's mask. Faults stay deliverable, for the handlers of a
// program whose host function runs on our thread.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_SETMASK, &blocked, &before_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

void start_thread(Connection& connection, const char* name, Task task) {
  const SignalsBlocked blocked;
  connection.threads().start(name, [&connection, task = std::move(task)] {
    Lock lock(connection.mutex());
    try {
      task(lock);
    } catch (const std::exception& error) {
      connection.fail(lock, error.what());
    }
  });
}

void TaskPool::run(Lock&, Task task) {
  if (tasks_.size() >= idle_) {
    start_thread(connection_, "rgpu-task", [this](Lock& lock) RGPU_LOCKED { work(lock); });
    ++idle_;
  }
  tasks_.push_back(std::move(task));
  queued_.notify_one();
}

void TaskPool::work(Lock& lock) {
  for (;;) {
    queued_.wait(lock, [this]() RGPU_LOCKED { return !tasks_.empty() || connection_.failed(); });
    if (tasks_.empty()) break;
    const Task task = std::move(tasks_.front());
    tasks_.pop_front();
    --idle_;
    task(lock);
    ++idle_;
  }
  --idle_;
}

}  // namespace rgpu::client
