// Tells a signal that was sent to the process group from one that was sent to rgpu alone. The
// command, being in the group, has the first kind already and must not get it twice. The kernel
// does not say which it was, so a second process in the group looks whether it got one too.
#pragma once

#include <sys/types.h>

#include <span>

#include "proto/base/fd.hpp"

namespace rgpu::cli {

class SignalProbe {
 public:
  // All signals must be blocked. The probe wipes its copy of `arguments`, so that a search for
  // rgpu by name does not find it and make a signal look like the group's.
  explicit SignalProbe(std::span<char*> arguments);
  SignalProbe(const SignalProbe&) = delete;
  ~SignalProbe();

  bool also_got(int signal) const;

 private:
  pid_t process_ = -1;
  Fd socket_;
};

}  // namespace rgpu::cli
