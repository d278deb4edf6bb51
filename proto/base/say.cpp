#include "proto/base/say.hpp"

#include <pthread.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <ctime>
#include <functional>

#include "proto/base/redaction.hpp"

namespace rgpu {
namespace {

void write_line(std::string_view message) noexcept {
  auto part = [](std::string_view s) { return iovec{const_cast<char*>(s.data()), s.size()}; };
  const std::array line{part("rgpu: "), part(message), part("\n")};

  int cancel_state = 0;
  sigset_t pipe_signal;
  sigset_t before;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  sigemptyset(&pipe_signal);
  sigaddset(&pipe_signal, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &pipe_signal, &before);
  if (writev(STDERR_FILENO, line.data(), line.size()) < 0 && errno == EPIPE) {
    const timespec at_once{};
    sigtimedwait(&pipe_signal, nullptr, &at_once);
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  pthread_setcancelstate(cancel_state, nullptr);
}

}  // namespace

void say(std::string_view message) noexcept try {
  has_token(message) ? write_line(without_tokens(message)) : write_line(message);
} catch (const std::exception&) {
  write_line("out of memory");
}

// The set of hashes takes no lock, so a fork cannot catch it locked.
void say_once(std::string_view message) noexcept {
  static std::array<std::atomic<std::size_t>, 2048> said;
  const std::size_t hash = std::hash<std::string_view>{}(message) | 1;
  for (std::size_t probe = 0; probe < said.size(); ++probe) {
    std::size_t found = 0;
    if (said[(hash / 2 + probe) % said.size()].compare_exchange_strong(found, hash)) break;
    if (found == hash) return;
  }
  say(message);
}

}  // namespace rgpu
