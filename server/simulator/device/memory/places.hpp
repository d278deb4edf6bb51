// The checks that pools and virtual memory share.
#pragma once

#include <span>

#include "server/simulator/device/call.hpp"

namespace rgpu::cpu {

// The device of a location. The attributes say that host memory is not offered in these ways.
inline bool is_unknown_device(const Call& call, const CUmemLocation& location) {
  return location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
         static_cast<std::size_t>(location.id) >= call.driver.primary_contexts.size();
}

inline CUdevice device_at(Call& call, const CUmemLocation& location) {
  require(
      location.type != CU_MEM_LOCATION_TYPE_HOST && location.type != CU_MEM_LOCATION_TYPE_HOST_NUMA,
      CUDA_ERROR_NOT_SUPPORTED);
  require(location.type == CU_MEM_LOCATION_TYPE_DEVICE);
  return call.primary_context(location.id)->device;
}

inline void check_handle_types(unsigned types) {
  require(types < 2 * CU_MEM_HANDLE_TYPE_FABRIC);
  require(types <= CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, CUDA_ERROR_NOT_SUPPORTED);
}

// The program passes a descriptor in place of a pointer.
inline int descriptor_in(void* handle, CUmemAllocationHandleType type) {
  check_handle_types(type);
  require(type != CU_MEM_HANDLE_TYPE_NONE);
  return static_cast<int>(reinterpret_cast<std::intptr_t>(handle));
}

inline Access changed(Call& call, Access access, const CUmemAccessDesc* changes,
                      std::size_t count) {
  require(changes != nullptr && count != 0);
  for (const CUmemAccessDesc& change : std::span(changes, count)) {
    require(change.flags == CU_MEM_ACCESS_FLAGS_PROT_NONE ||
            change.flags == CU_MEM_ACCESS_FLAGS_PROT_READ ||
            change.flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    access[device_at(call, change.location)] = change.flags;
  }
  return access;
}

}  // namespace rgpu::cpu
