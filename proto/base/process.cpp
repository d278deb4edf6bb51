#include "proto/base/process.hpp"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <system_error>

#include "proto/base/install_tree.hpp"
#include "proto/base/say.hpp"
#include "proto/base/text.hpp"

namespace rgpu {
namespace {

[[noreturn]] void become(const Helper& helper, pid_t parent) {
  setsid();
  prctl(PR_SET_PDEATHSIG, helper.signal_at_parents_death);
  if (getppid() != parent) _exit(1);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);

  // First above all targets, so that no dup2 overwrites a later source.
  const int count = static_cast<int>(helper.descriptors.size());
  std::vector<int> sources;
  for (const int descriptor : helper.descriptors) {
    const int copy = fcntl(descriptor, F_DUPFD, count);
    sources.push_back(copy >= 0 ? copy : Fd::out_of_the_way(open("/dev/null", O_RDWR)).release());
  }
  for (int target = 0; target < count; ++target) dup2(sources[target], target);
  close_from(count);

  if (helper.before_exec) helper.before_exec();
  const std::vector<char*> argv = argv_of(helper.arguments);
  execv(helper.arguments.front().c_str(), argv.data());
  say(text("cannot start ", helper.arguments.front(), ": ", errno_text(errno)));
  _exit(127);
}

template <class Unwanted>
void drop_entries(const char* variable, Unwanted unwanted) {
  const char* value = getenv(variable);
  if (value == nullptr) return;
  std::istringstream entries(value);
  std::string kept;
  bool dropped = false;
  for (std::string entry; std::getline(entries, entry, ':');) {
    if (unwanted(entry)) {
      dropped = true;
    } else {
      kept += entry + ":";
    }
  }
  if (!dropped) return;
  if (kept.empty()) {
    unsetenv(variable);
  } else {
    kept.pop_back();
    setenv(variable, kept.c_str(), 1);
  }
}

void drop_ending(const char* variable, const std::string& ending) {
  drop_entries(variable, [&](const std::string& entry) { return entry.ends_with(ending); });
}

}  // namespace

pid_t start_helper(const Helper& helper) {
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start a process");
  if (child == 0) become(helper, parent);
  return child;
}

std::vector<char*> argv_of(const std::vector<std::string>& words) {
  std::vector<char*> argv(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i) argv[i] = const_cast<char*>(words[i].c_str());
  return argv;
}

Pipe::Pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot make a pipe");
  }
  read_end = Fd::out_of_the_way(ends[0]);
  write_end = Fd::out_of_the_way(ends[1]);
}

std::string read_text(const Fd& source, char last) {
  std::string all;
  while (!all.ends_with(last)) {
    char next = 0;
    const ssize_t count = read(source.get(), &next, 1);
    if (count == 0 || (count < 0 && errno != EINTR)) break;
    if (count == 1) all += next;
  }
  return all;
}

std::string describe_exit(int wait_status) {
  if (WIFEXITED(wait_status)) return text("exited with status ", WEXITSTATUS(wait_status));
  const int signal = WTERMSIG(wait_status);
  return text("was killed by signal ", signal, " (", strsignal(signal), ")");
}

void fill_closed_streams() {
  for (Fd null;
       (null = Fd(open("/dev/null", O_RDONLY | O_CLOEXEC))) && null.get() <= STDERR_FILENO;)
    null.release();
}

void close_from(int first) {
  if (syscall(SYS_close_range, first, ~0U, 0) == 0) return;
  const long limit = std::min(sysconf(_SC_OPEN_MAX), 1L << 16);
  for (int descriptor = first; descriptor < limit; ++descriptor) close(descriptor);
}

void leave_shim_environment() {
  if (getenv(kLeaseVariable) == nullptr) return;
  unsetenv(kLeaseVariable);
  auto drop_library = [](const std::filesystem::path& part) {
    drop_entries("LD_PRELOAD", [&](const std::string& entry) {
      return entry.ends_with(part.string()) || entry == part.filename();
    });
    drop_ending("LD_LIBRARY_PATH", part.parent_path());
  };
  drop_library(kShimPart);
  for (const char* runtime : kRuntimeParts) drop_library(runtime);
  for (const char* file : kNewLibraries) drop_ending("LD_PRELOAD", text(kLibrariesPart, "/", file));
  drop_ending("LD_AUDIT", kAuditPart);
  drop_ending("LIBRARY_PATH", kLinkerPart);
  drop_ending("PATH", kToolsPart);
  drop_ending("GLIBC_TUNABLES", kStaticTlsTunable);
}

}  // namespace rgpu
