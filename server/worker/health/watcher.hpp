// The process that has NVML open for rgpud. What the two say is in server/common/readings.hpp.
#pragma once

#include <string>

#include "proto/base/fd.hpp"

namespace rgpu::worker {

// Returns when rgpud has gone.
void watch_devices(const Fd& daemon, const std::string& driver_path);

}  // namespace rgpu::worker
