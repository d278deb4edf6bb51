// The driver's error codes.
#pragma once

#include <string>

#include "proto/api/driver/driver_api.hpp"
#include "proto/base/text.hpp"

namespace rgpu {

struct ErrorWords {
  const char* name = nullptr;  // null for an unknown code
  const char* text = nullptr;
};

ErrorWords error_words(int code);

inline std::string error_name(CUresult code) {
  const char* name = error_words(code).name;
  return name != nullptr ? name : text("error ", code);
}

// What waits return once a deferred call has failed. It is sticky, so no program tries again.
inline constexpr CUresult kDeferredError = CUDA_ERROR_LAUNCH_FAILED;

// Whether cuda.h says of this error that every later call in the context returns it too.
inline bool is_sticky(CUresult code) {
  switch (code) {
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_NVLINK_UNCORRECTABLE:
    case CUDA_ERROR_CONTAINED:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_TENSOR_MEMORY_LEAK:
    case CUDA_ERROR_EXTERNAL_DEVICE:
      return true;
    default:
      return false;
  }
}

}  // namespace rgpu
