// `rgpu run`, `client` and `net-perf`: takes a lease, runs a command with the shim, and gives the
// lease back.
#pragma once

#include "client/cli/options.hpp"
#include "proto/control/loop.hpp"

namespace rgpu::cli {

// Returns the command's wait status. `own_arguments` is rgpu's argv.
int run_command(control::Loop& loop, const Options& options, std::span<char*> own_arguments);

}  // namespace rgpu::cli
