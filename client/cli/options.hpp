// The command line of `rgpu`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/transport.hpp"
#include "proto/address.hpp"

namespace rgpu::cli {

// rgpu's own failure, as env and timeout report theirs. 126 and 127 are as in a shell.
inline constexpr int kExitFailure = 125;

struct Options {
  std::optional<Address> server;  // empty for --local
  std::vector<std::string> server_flags;
  bool names_device = false;  // among the server's flags
  std::vector<client::Transport> transports;
  std::string rdma_port;
  std::string stats;
  bool no_audit = false;

  // For net-perf the command is a program of ours, which has the shim built in.
  std::vector<std::string> command;
  bool net_perf = false;

  std::string report;  // for coverage: the file to print

  // Exits after --help, --version or a mistake of form; throws for other mistakes.
  static Options parse(int argc, char** argv);
};

}  // namespace rgpu::cli
