// The driver library that the worker runs calls on: NVIDIA's, the CPU device or any other.
#pragma once

#include <string>

#include "generated/worker_calls.hpp"

// X(name, what to call in a driver that lacks it) for what only hand-written calls use.
#define RGPU_OTHER_FUNCTIONS(X)                                   \
  X(cuInit, cuInit)                                               \
  X(cuDriverGetVersion, cuDriverGetVersion)                       \
  X(cuDevicePrimaryCtxRetain, cuDevicePrimaryCtxRetain)           \
  X(cuDevicePrimaryCtxRelease_v2, cuDevicePrimaryCtxRelease)      \
  X(cuDevicePrimaryCtxReset_v2, cuDevicePrimaryCtxReset)          \
  X(cuCtxSetCurrent, cuCtxSetCurrent)                             \
  X(cuCtxGetCurrent, cuCtxGetCurrent)                             \
  X(cuCtxPopCurrent_v2, cuCtxPopCurrent)                          \
  X(cuModuleLoadData, cuModuleLoadData)                           \
  X(cuModuleLoadDataEx, cuModuleLoadDataEx)                       \
  X(cuModuleGetFunction, cuModuleGetFunction)                     \
  X(cuLaunchKernel, cuLaunchKernel)                               \
  X(cuLaunchHostFunc, cuLaunchHostFunc)                           \
  X(cuStreamAddCallback, cuStreamAddCallback)                     \
  X(cuStreamWriteValue32_v2, cuStreamWriteValue32)                \
  X(cuPointerGetAttribute, cuPointerGetAttribute)                 \
  X(cuPointerGetAttributes, cuPointerGetAttributes)               \
  X(cuPointerSetAttribute, cuPointerSetAttribute)                 \
  X(cuMemHostRegister_v2, cuMemHostRegister)                      \
  X(cuMemHostUnregister, cuMemHostUnregister)                     \
  X(cuMemGetHandleForAddressRange, cuMemGetHandleForAddressRange) \
  X(cuFlushGPUDirectRDMAWrites, cuFlushGPUDirectRDMAWrites)       \
  X(cuMemHostGetDevicePointer_v2, cuMemHostGetDevicePointer_v2)   \
  X(cuMemcpyHtoDAsync_v2, cuMemcpyHtoDAsync_v2)                   \
  X(cuMemcpyDtoHAsync_v2, cuMemcpyDtoHAsync_v2)

namespace rgpu::worker {

// A function that the library lacks returns CUDA_ERROR_NOT_SUPPORTED.
struct Driver {
  // Throws std::runtime_error if the library cannot be loaded.
  explicit Driver(const std::string& path);

  // NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a member's name
#define RGPU_DECLARE(name, older) decltype(&::name) name = nullptr;
  RGPU_FORWARDED_FUNCTIONS(RGPU_DECLARE)
  RGPU_OTHER_FUNCTIONS(RGPU_DECLARE)
#undef RGPU_DECLARE
};

}  // namespace rgpu::worker
