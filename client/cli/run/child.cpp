#include "client/cli/run/child.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <system_error>

#include "client/cli/run/signal_probe.hpp"
#include "proto/base/process.hpp"
#include "proto/base/say.hpp"
#include "proto/base/text.hpp"

namespace rgpu::cli {
namespace {

[[noreturn]] void become(const std::vector<std::string>& command, const sigset_t& mask,
                         pid_t parent) {
  // SIGKILL is the one signal that cannot be passed on by hand.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  sigprocmask(SIG_SETMASK, &mask, nullptr);
  const std::vector<char*> argv = argv_of(command);
  execvp(command.front().c_str(), argv.data());
  const int error = errno;
  say(text("cannot run ", command.front(), ": ", errno_text(error)));
  _exit(error == ENOENT ? 127 : 126);
}

// Lets the signal take its default action on this process.
void suffer(int signal) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  std::signal(signal, SIG_DFL);
  raise(signal);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  sigprocmask(SIG_BLOCK, &only, nullptr);
}

// So that the far end of a pipe sees it close when the command closes it.
void let_go_of_streams() {
  const Fd null = Fd::out_of_the_way(open("/dev/null", O_RDWR | O_CLOEXEC));
  dup2(null.get(), STDIN_FILENO);
  dup2(null.get(), STDOUT_FILENO);
}

int supervise(pid_t child, const SignalProbe& signal_probe, const sigset_t& all,
              const ChildHooks& hooks) {
  for (;;) {
    siginfo_t info{};
    const int signal = sigwaitinfo(&all, &info);
    if (signal == SIGCHLD) {
      int status = 0;
      if (waitpid(child, &status, WNOHANG | WUNTRACED) != child) continue;
      if (!WIFSTOPPED(status)) return status;
      // The shell learns of Ctrl-Z when rgpu stops. Whoever sends the command alone a SIGSTOP
      // will continue only the command.
      if (WSTOPSIG(status) != SIGSTOP) suffer(WSTOPSIG(status));
    } else if (signal > 0) {
      const bool has_it = signal_probe.also_got(signal) && getpgid(child) == getpgrp();
      const bool sent_it = info.si_code <= 0 && info.si_pid == child;
      if (!has_it && !sent_it) kill(child, signal);
      if (signal == SIGINT) hooks.on_interrupt();
    }
  }
}

}  // namespace

int run_child(const std::vector<std::string>& command, std::span<char*> own_arguments,
              bool ignore_children, const ChildHooks& hooks) {
  sigset_t all;
  sigset_t original;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &original);

  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0)
    throw std::system_error(errno, std::generic_category(), "cannot start the command");
  if (child == 0) {
    if (ignore_children) std::signal(SIGCHLD, SIG_IGN);
    become(command, original, parent);
  }
  // After the command, so that it never reports a signal that came before the command did.
  const SignalProbe signal_probe(own_arguments);
  let_go_of_streams();
  hooks.on_start();
  return supervise(child, signal_probe, all, hooks);
}

void exit_like(int wait_status) {
  if (WIFEXITED(wait_status)) _exit(WEXITSTATUS(wait_status));
  // The command's core file is the one to keep.
  prctl(PR_SET_DUMPABLE, 0);
  suffer(WTERMSIG(wait_status));
  _exit(128 + WTERMSIG(wait_status));
}

}  // namespace rgpu::cli
