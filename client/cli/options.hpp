// The command line of `rgpu`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "proto/address.hpp"

namespace rgpu::cli {

// rgpu's own failure, as env and timeout report theirs. 126 and 127 are as in a shell.
inline constexpr int kExitFailure = 125;

struct RunOptions {
  std::optional<Address> server;  // empty for --local
  std::vector<std::string> server_flags;
  bool names_device = false;  // among the server's flags
  std::string stats;
  std::vector<std::string> command;

  // Exits after --help, --version or a mistake of form; throws for other mistakes.
  static RunOptions parse(int argc, char** argv);
};

}  // namespace rgpu::cli
