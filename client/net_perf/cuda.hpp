// The driver API as net-perf uses it: a failed call throws.
#pragma once

#include <span>
#include <stdexcept>

#include "proto/api/driver/errors.hpp"
#include "proto/base/text.hpp"

namespace rgpu::net_perf {

inline void require(CUresult result, const char* action) {
  if (result != CUDA_SUCCESS)
    throw std::runtime_error(text("cannot ", action, ": ", error_name(result)));
}

// Both last as long as the process.
inline std::span<std::byte> pinned_memory(std::size_t size) {
  void* memory = nullptr;
  require(cuMemHostAlloc(&memory, size, 0), "allocate pinned memory");
  return {static_cast<std::byte*>(memory), size};
}

inline CUdeviceptr device_memory(std::size_t size) {
  CUdeviceptr address = 0;
  require(cuMemAlloc_v2(&address, size), "allocate device memory");
  return address;
}

}  // namespace rgpu::net_perf
