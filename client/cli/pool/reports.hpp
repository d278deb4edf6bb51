// `rgpu list`, `smi` and `health`.
#pragma once

#include "client/cli/options.hpp"
#include "proto/control/loop.hpp"

namespace rgpu::cli {

// Prints the one that the options name, and returns its exit status.
int report(control::Loop& loop, const Options& options, const std::vector<Address>& servers);

}  // namespace rgpu::cli
