// What kernels, the driver and libraries print for the program. They write it to the worker's
// stdout and stderr, which are made files here.
#pragma once

#include <unistd.h>

#include <atomic>
#include <mutex>

#include "server/worker/link/link.hpp"

namespace rgpu::worker {

class Output {
 public:
  explicit Output(Link& link) : link_(link) {}

  // Until this is called, the output goes to the server's stderr. It does nothing unless the
  // link has the process to itself.
  void capture();

  void send(Audience audience);
  void send_errors(Audience audience);

 private:
  struct Stream {
    int descriptor;
    FrameType type;
    std::atomic<off_t> sent = 0;
  };

  void send(Stream& stream, Audience audience);
  static void send_last_words();

  Link& link_;
  std::atomic<bool> captured_ = false;
  std::mutex mutex_;
  Stream output_{STDOUT_FILENO, FrameType::kOutput};
  Stream errors_{STDERR_FILENO, FrameType::kErrors};
};

}  // namespace rgpu::worker
