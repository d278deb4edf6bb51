// rgpud's command line.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "proto/address.hpp"

namespace rgpu::daemon {

struct Options {
  std::optional<Address> listen;
  std::string socket;  // empty unless one is named
  std::string rdma_port;
  bool insecure_listen = false;
  int cpu_devices = 0;  // 0 unless the CPU device is served
  std::string driver;   // empty unless one is named
  std::string log_level;

  // For `rgpu run --local`: one lease, and no word about a missing GPU.
  bool is_private = false;

  // What to do in place of serving, if anything.
  std::function<void()> task;

  // Exits after --help, --version or a mistake.
  static Options parse(int argc, char** argv);
};

}  // namespace rgpu::daemon
