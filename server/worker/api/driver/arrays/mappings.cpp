// Memory for sparse and deferred arrays.

#include <cstring>

#include "generated/arrays/worker_calls.hpp"

namespace rgpu::worker {

CUresult by_hand::rgpuMapArrays(Request& request, const rgpuArrayMapping* mappings, unsigned count,
                                CUstream stream) {
  if (mappings == nullptr) return CUDA_ERROR_INVALID_VALUE;
  std::vector<CUarrayMapInfo> list;
  for (const rgpuArrayMapping& wire : std::span(mappings, count)) {
    CUarrayMapInfo& info = list.emplace_back();
    if (wire.resource_type == CU_RESOURCE_TYPE_ARRAY) {
      info.resource.array = request.find<CUarray>(wire.resource);
    } else if (wire.resource_type == CU_RESOURCE_TYPE_MIPMAPPED_ARRAY) {
      info.resource.mipmap = request.find<CUmipmappedArray>(wire.resource);
    } else {
      return CUDA_ERROR_INVALID_VALUE;
    }
    info.resourceType = static_cast<CUresourcetype>(wire.resource_type);
    info.subresourceType = static_cast<CUarraySparseSubresourceType>(wire.subresource_type);
    std::memcpy(&info.subresource, wire.subresource, sizeof info.subresource);
    info.memOperationType = static_cast<CUmemOperationType>(wire.operation);
    info.memHandleType = static_cast<CUmemHandleType>(wire.memory_type);
    info.memHandle.memHandle = request.find<CUmemGenericAllocationHandle>(wire.memory);
    info.offset = wire.offset;
    info.deviceBitMask = wire.devices;
    info.flags = wire.flags;
  }
  return request.driver().cuMemMapArrayAsync(list.data(), count, stream);
}

}  // namespace rgpu::worker
