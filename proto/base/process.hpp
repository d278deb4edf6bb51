// Starting rgpu's own helper processes: a private server, and workers.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "proto/base/fd.hpp"

namespace rgpu {

struct Helper {
  std::vector<std::string> arguments;
  std::vector<int> descriptors;  // they become 0, 1, 2 …; -1 is /dev/null. No other is inherited.
  int signal_at_parents_death = 0;
  std::function<void()> before_exec;
};

// The helper gets a session of its own, so that the terminal's signals pass it by. The caller must
// have one thread. Throws std::system_error.
pid_t start_helper(const Helper& helper);

// For exec. It points into `words`, and ends with a null.
std::vector<char*> argv_of(const std::vector<std::string>& words);

struct Pipe {
  Pipe();
  Fd read_end;
  Fd write_end;
};

// Reads up to and including `last`, or to the end.
std::string read_text(const Fd& source, char last = '\0');

// "exited with status 3", or "was killed by signal 9 (Killed)".
std::string describe_exit(int wait_status);

// Keeps the numbers of stdin, stdout and stderr from other files, if the caller has closed them.
// They are closed again in a program that this process becomes.
void fill_closed_streams();

// Closes every descriptor from `first` on.
void close_from(int first);

// Set by `rgpu run` for the shim; see client/connection/lease.hpp.
inline constexpr const char* kLeaseVariable = "RGPU_LEASE";

// What `rgpu run` adds to GLIBC_TUNABLES (see shim/loader/audit/static_tls.h).
inline constexpr const char* kStaticTlsTunable = "glibc.rtld.optional_static_tls=2040";

// Takes the shim, and all else that `rgpu run` set for it, out of this process's environment.
void leave_shim_environment();

}  // namespace rgpu
