// The client's own threads. They are detached, and take none of the program's signals.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>

#include "client/connection/connection.hpp"

namespace rgpu::client {

using Task = std::function<void(Lock&)>;

// Runs the task with the connection's lock held. An exception from it fails the connection.
void start_thread(Connection& connection, const char* name, Task task);

// Runs each task at once, on a new thread if all are busy, so no task can hold up another.
class TaskPool {
 public:
  explicit TaskPool(Connection& connection) : connection_(connection) {
    connection.wake_on_failure(queued_);
  }

  void run(Lock& lock, Task task) RGPU_LOCKED;

 private:
  void work(Lock& lock) RGPU_LOCKED;

  Connection& connection_;
  std::condition_variable queued_;
  std::deque<Task> tasks_ RGPU_GUARDED;
  std::size_t idle_ RGPU_GUARDED = 0;
};

}  // namespace rgpu::client
