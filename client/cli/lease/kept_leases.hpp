// `rgpu request`, `client` and `release`. They throw std::runtime_error or std::invalid_argument.
//
// So that the last two need not be told the server again, a lease is noted in
// ~/.local/state/rgpu/leases/ID, format 1: the lines "rgpu lease 1", its server, and its tenant.
// The server has the last word: a lease that is not noted is found all the same.
#pragma once

#include "client/cli/lease/control.hpp"
#include "client/cli/options.hpp"

namespace rgpu::cli {

// Prints its id.
void request_lease(control::Loop& loop, const Options& options);

Control join_lease(control::Loop& loop, const Options& options);
void release_lease(control::Loop& loop, const Options& options);

}  // namespace rgpu::cli
