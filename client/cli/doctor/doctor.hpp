// `rgpu doctor`: checks the whole way from this machine or an image to a GPU.
#pragma once

#include "client/cli/options.hpp"
#include "proto/control/loop.hpp"

namespace rgpu::cli::doctor {

// Prints the findings. Returns 1 if one is a failure, and otherwise 0.
int examine(control::Loop& loop, const Options& options);

}  // namespace rgpu::cli::doctor
