/* Short ways to make pools and mappings. */
#pragma once

#include "harness.h"

#define BY_DESCRIPTOR CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR

static inline CUmemLocation on_device(CUdevice device) {
  return (CUmemLocation){CU_MEM_LOCATION_TYPE_DEVICE, device};
}

static inline CUmemAllocationProp allocation_of(CUmemAllocationHandleType handle_types) {
  return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                               .requestedHandleTypes = handle_types,
                               .location = on_device(0)};
}

static inline size_t granule(void) {
  const CUmemAllocationProp properties = allocation_of(CU_MEM_HANDLE_TYPE_NONE);
  size_t size = 0;
  CU(cuMemGetAllocationGranularity(&size, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  return size;
}

static inline CUmemGenericAllocationHandle new_granule(CUmemAllocationHandleType handle_types) {
  const CUmemAllocationProp properties = allocation_of(handle_types);
  CUmemGenericAllocationHandle handle = 0;
  CU(cuMemCreate(&handle, granule(), &properties, 0));
  return handle;
}

static inline CUdeviceptr reserve_granules(size_t count) {
  CUdeviceptr address = 0;
  CU(cuMemAddressReserve(&address, count * granule(), 0, 0, 0));
  return address;
}

static inline void allow(CUdevice device, CUdeviceptr address, size_t size,
                         CUmemAccess_flags flags) {
  const CUmemAccessDesc access = {on_device(device), flags};
  CU(cuMemSetAccess(address, size, &access, 1));
}

static inline CUdeviceptr map_granule(CUdeviceptr address, CUmemGenericAllocationHandle handle) {
  CU(cuMemMap(address, granule(), 0, handle, 0));
  allow(0, address, granule(), CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  return address;
}

static inline CUmemoryPool new_pool(CUmemAllocationHandleType handle_types, size_t most) {
  const CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                     .handleTypes = handle_types,
                                     .location = on_device(0),
                                     .maxSize = most};
  CUmemoryPool pool = NULL;
  CU(cuMemPoolCreate(&pool, &properties));
  return pool;
}

static inline uint64_t pointer_attribute(CUpointer_attribute attribute, CUdeviceptr address) {
  uint64_t value = 0;
  CU(cuPointerGetAttribute(&value, attribute, address));
  return value;
}

static inline int device_attribute(CUdevice_attribute attribute) {
  int value = 0;
  CU(cuDeviceGetAttribute(&value, attribute, 0));
  return value;
}
