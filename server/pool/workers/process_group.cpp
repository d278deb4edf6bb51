#include "server/pool/workers/process_group.hpp"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <csignal>
#include <filesystem>

#include "proto/base/number.hpp"
#include "proto/base/system_file.hpp"
#include "proto/base/text.hpp"
#include "proto/control/cli/words.hpp"
#include "server/pool/lease_store.hpp"

namespace rgpu::pool {
namespace {

// The mark is the limit on file locks, which Linux inherits and shows, but has not enforced since
// 2.4.25.
rlim_t limit_for(std::uint64_t mark) { return mark >> 2 | std::uint64_t{1} << 61; }

bool has_mark(pid_t process, std::uint64_t mark) {
  const std::string limits = all_lines(text("/proc/", process, "/limits"));
  return limits.find(text(" ", limit_for(mark), " ")) != std::string::npos;
}

constexpr sock_filter load_word(std::size_t offset) {
  return BPF_STMT(BPF_LD | BPF_W | BPF_ABS, static_cast<std::uint32_t>(offset));
}

constexpr sock_filter load_argument(std::size_t number, std::size_t half = 0) {
  return load_word(offsetof(seccomp_data, args) + 8 * number + 4 * half);
}

// Each is a number of instructions to skip.
constexpr sock_filter if_equal(std::uint32_t value, std::uint8_t then, std::uint8_t otherwise) {
  return BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, then, otherwise);
}

constexpr sock_filter kAllow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);

constexpr sock_filter skip_call_with(std::uint32_t error) {
  return BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error);
}

// setsid and setpgid do nothing and succeed, since daemon(3) and its like give up otherwise.
constexpr std::array kFilter{
    // The 32-bit interfaces have other numbers for the same calls.
    load_word(offsetof(seccomp_data, arch)),
    if_equal(AUDIT_ARCH_X86_64, 0, 2),
    load_word(offsetof(seccomp_data, nr)),
    sock_filter BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, __X32_SYSCALL_BIT, 0, 1),
    skip_call_with(ENOSYS),

    if_equal(SYS_setsid, 1, 0),
    if_equal(SYS_setpgid, 0, 1),
    skip_call_with(0),

    if_equal(SYS_setrlimit, 0, 2),
    load_argument(0),
    if_equal(RLIMIT_LOCKS, 7, 8),
    if_equal(SYS_prlimit64, 0, 7),
    load_argument(1),
    if_equal(RLIMIT_LOCKS, 0, 5),
    load_argument(2, 0),  // the new limit, which is null for a question
    if_equal(0, 0, 2),
    load_argument(2, 1),
    if_equal(0, 1, 0),
    skip_call_with(EPERM),
    kAllow};

}  // namespace

// Without SPEC_ALLOW, Linux before 5.16 slows a process that has a filter. Before 4.17 there is no
// such flag.
bool confine_to_group(std::uint64_t mark) {
  const rlimit limit{limit_for(mark), limit_for(mark)};
  setrlimit(RLIMIT_LOCKS, &limit);
  const sock_fprog program{kFilter.size(), const_cast<sock_filter*>(kFilter.data())};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program) ==
              0 ||
          prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

// One that has only just been forked has no group yet.
void end_group(pid_t worker) {
  if (worker <= 1) return;
  kill(worker, SIGKILL);
  kill(-worker, SIGKILL);
}

void end_abandoned_group(pid_t worker, std::uint64_t mark) {
  if (worker <= 1 || kill(-worker, 0) != 0 || start_time_of(worker) != 0) return;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", ignored)) {
    const auto process =
        static_cast<pid_t>(whole_number(entry.path().filename().string()).value_or(0));
    if (process == 0 || getpgid(process) != worker || !has_mark(process, mark)) continue;
    kill(-worker, SIGKILL);
    return;
  }
}

}  // namespace rgpu::pool
