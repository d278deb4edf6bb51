// The servers, the token, and the releases at both ends.
#pragma once

#include "client/cli/doctor/findings.hpp"
#include "client/cli/options.hpp"
#include "proto/control/loop.hpp"

namespace rgpu::cli::doctor {

struct Server {
  Address address;
  std::string name;
  control::Status status;
};

// Returns those that have answered, and have this build's wire.
std::vector<Server> check_pool(control::Loop& loop, const Options& options, Findings& findings);

}  // namespace rgpu::cli::doctor
