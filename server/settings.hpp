// What workers read from rgpud's environment. rgpud reads it first, to report a mistake at its
// start.
#pragma once

#include "proto/settings.hpp"

namespace rgpu {

// Throws std::invalid_argument.
inline bool allows_gpu_direct() { return number_setting("RGPU_GPUDIRECT", 1, 1) != 0; }

}  // namespace rgpu
