// The properties of pools and of physical allocations, to and from their form on the wire.
#pragma once

#include "proto/api/driver/tables/memory.h"

namespace rgpu {

inline rgpuMemoryProperties on_wire(const CUmemPoolProps& pool) {
  return {pool.allocType, pool.handleTypes, pool.location, pool.maxSize, pool.usage, 0, 0};
}

inline rgpuMemoryProperties on_wire(const CUmemAllocationProp& allocation) {
  const auto& flags = allocation.allocFlags;
  return {allocation.type, allocation.requestedHandleTypes, allocation.location,       0,
          flags.usage,     flags.compressionType,           flags.gpuDirectRDMACapable};
}

inline CUmemPoolProps as_pool(const rgpuMemoryProperties& properties) {
  CUmemPoolProps pool{};
  pool.allocType = properties.type;
  pool.handleTypes = properties.handle_types;
  pool.location = properties.location;
  pool.maxSize = properties.most_bytes;
  pool.usage = properties.usage;
  return pool;
}

inline CUmemAllocationProp as_allocation(const rgpuMemoryProperties& properties) {
  CUmemAllocationProp allocation{};
  allocation.type = properties.type;
  allocation.requestedHandleTypes = properties.handle_types;
  allocation.location = properties.location;
  allocation.allocFlags.compressionType = properties.compression;
  allocation.allocFlags.gpuDirectRDMACapable = properties.rdma_capable;
  allocation.allocFlags.usage = properties.usage;
  return allocation;
}

// The bytes behind the void pointer of a pool's attribute; 0 if it is not one of CUDA 13.0's.
constexpr std::size_t pool_attribute_size(CUmemPool_attribute attribute) {
  if (attribute < CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES ||
      attribute > CU_MEMPOOL_ATTR_USED_MEM_HIGH) {
    return 0;
  }
  return attribute < CU_MEMPOOL_ATTR_RELEASE_THRESHOLD ? sizeof(int) : sizeof(cuuint64_t);
}

}  // namespace rgpu
