// A worker that answers one process's NVML. The wire is in proto/api/nvml/monitor.hpp.
#pragma once

#include <string>

#include "proto/base/fd.hpp"

namespace rgpu::worker {

// Returns when the connection ends. `lease` is the word that this lease's workers were started
// with.
void serve_monitor(Fd socket, const std::string& driver_path, const std::string& lease);

}  // namespace rgpu::worker
