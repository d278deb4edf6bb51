// `rgpud check`: a line on stdout for each thing that serving needs. It may run beside a server.
#pragma once

#include "server/daemon/cli/options.hpp"

namespace rgpu::daemon {

// Returns 1 if a check fails, and 0 if there are only warnings.
int check(const Options& options);

}  // namespace rgpu::daemon
