// What kernels print. The driver writes it to the worker's stdout, which is made a file here.
#pragma once

#include <atomic>
#include <mutex>

#include "server/worker/link.hpp"

namespace rgpu::worker {

class Output {
 public:
  explicit Output(Link& link) : link_(link) {}

  // Until this is called, the output goes to the server's stderr.
  void capture();

  void send(Audience audience);

 private:
  Link& link_;
  std::atomic<bool> captured_ = false;
  std::mutex mutex_;
  off_t sent_ = 0;
};

}  // namespace rgpu::worker
