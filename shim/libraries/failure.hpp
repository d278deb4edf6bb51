// Thrown to end a library's call with a status of rgpu's choosing.
#pragma once

#include <string>

#include "proto/api/driver/driver_api.hpp"
#include "proto/api/libraries/interface.hpp"

namespace rgpu::shim::libraries {

struct Failed {
  lib::Failure why;
  std::string message = {};  // a whole line for the user, if the status does not say enough
};

// For the result of a call to the worker. Whoever got it has said what there is to say.
inline void check(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  const bool is_bad = result == CUDA_ERROR_INVALID_HANDLE || result == CUDA_ERROR_INVALID_VALUE;
  throw Failed{is_bad ? lib::Failure::kBadArgument : lib::Failure::kFailed};
}

}  // namespace rgpu::shim::libraries
