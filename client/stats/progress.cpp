#include "client/stats/progress.hpp"

#include <poll.h>
#include <unistd.h>

#include "proto/base/text.hpp"

namespace rgpu::client {
namespace {

// A write could stop a job that is in the background, and would block after Ctrl-S.
bool terminal_is_ready() {
  if (isatty(STDERR_FILENO) == 0) return false;
  const pid_t foreground = tcgetpgrp(STDERR_FILENO);
  pollfd terminal{STDERR_FILENO, POLLOUT, 0};
  return (foreground <= 0 || foreground == getpgrp()) && poll(&terminal, 1, 0) == 1 &&
         terminal.revents == POLLOUT;
}

}  // namespace

void Progress::reach(Lock& lock, std::size_t done) {
  const bool last = done == total_;
  if (last ? !shown_ : Clock::now() < due_) return;
  due_ = Clock::now() + std::chrono::milliseconds(200);
  const Unlocked unlocked(lock);
  if (!terminal_is_ready()) return;
  const std::string line = text("\rrgpu: sending ", what_, ": ", done >> 20, " of ", total_ >> 20,
                                " MiB (", done * 100 / total_, "%)", last ? "\n" : "");
  if (write(STDERR_FILENO, line.data(), line.size()) > 0) shown_ = true;
}

}  // namespace rgpu::client
