#include "client/cli/run/signal_probe.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>

#include "proto/base/process.hpp"

namespace rgpu::cli {
namespace {

// Answers each signal's number with that number if it was pending, and with 0 if not.
[[noreturn]] void testify(int socket, std::span<char*> arguments) {
  constexpr const char* kName = "signal-probe";
  prctl(PR_SET_NAME, kName);
  for (char* argument : arguments) std::memset(argument, 0, std::strlen(argument));
  dup2(socket, 0);
  close_from(1);
  for (int signal = 0; read(0, &signal, sizeof signal) == sizeof signal;) {
    sigset_t asked;
    sigemptyset(&asked);
    sigaddset(&asked, signal);
    const timespec at_once{};
    if (sigtimedwait(&asked, nullptr, &at_once) != signal) signal = 0;
    send(0, &signal, sizeof signal, MSG_NOSIGNAL);
  }
  _exit(0);
}

}  // namespace

// Without a signal probe every signal is passed on.
SignalProbe::SignalProbe(std::span<char*> arguments) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  socket_ = Fd::out_of_the_way(ends[0]);
  const Fd other_end = Fd::out_of_the_way(ends[1]);
  process_ = fork();
  if (process_ == 0) testify(other_end.get(), arguments);
}

SignalProbe::~SignalProbe() {
  if (process_ <= 0) return;
  kill(process_, SIGKILL);
  waitpid(process_, nullptr, 0);
}

// A group's members are signalled newest first, so the probe has the signal before rgpu does.
bool SignalProbe::also_got(int signal) const {
  int answer = 0;
  while (recv(socket_.get(), &answer, sizeof answer, MSG_DONTWAIT) > 0) continue;  // came too late
  pollfd readable{socket_.get(), POLLIN, 0};
  return send(socket_.get(), &signal, sizeof signal, MSG_NOSIGNAL) > 0 &&
         poll(&readable, 1, 1000) == 1 && recv(socket_.get(), &answer, sizeof answer, 0) > 0 &&
         answer == signal;
}

}  // namespace rgpu::cli
