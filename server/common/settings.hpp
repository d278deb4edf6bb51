// What workers read from rgpud's environment. rgpud reads it first, to report a mistake at its
// start.
#pragma once

#include "proto/base/settings.hpp"

namespace rgpu {

// Each throws std::invalid_argument.
inline bool allows_host_code() { return number_setting("RGPU_TENSORRT_HOST_CODE", 1, 0) != 0; }
inline bool allows_gpu_direct() { return number_setting("RGPU_GPUDIRECT", 1, 1) != 0; }

}  // namespace rgpu
