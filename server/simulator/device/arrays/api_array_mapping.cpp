// Gives deferred arrays their memory. Work finds an array's bytes when it is submitted, so a
// mapping that takes effect at the call is in stream order.
#include <span>

#include "proto/base/say.hpp"
#include "server/simulator/device/arrays/arrays.hpp"
#include "server/simulator/device/memory/virtual.hpp"

using namespace rgpu;
using namespace rgpu::cpu;

namespace {

struct Mapping {
  std::shared_ptr<Array> array;
  std::shared_ptr<Physical> pool;  // null to unmap
  std::size_t offset;
};

Mapping check(const CUarrayMapInfo& info, CUdevice device) {
  require(static_cast<unsigned>(info.resourceType) <= CU_RESOURCE_TYPE_MIPMAPPED_ARRAY &&
          info.deviceBitMask == 1U << device &&
          (info.flags | info.reserved[0] | info.reserved[1]) == 0);
  const auto array = info.resourceType == CU_RESOURCE_TYPE_ARRAY
                         ? arrays().arrays.at(info.resource.array)
                         : arrays().mipmaps.at(info.resource.mipmap);
  if ((array->descriptor.Flags & CUDA_ARRAY3D_SPARSE) != 0) {
    say_once(
        "the CPU device cannot map the tiles of a sparse array; run the program on a server with a "
        "GPU");
    throw Failure{CUDA_ERROR_NOT_SUPPORTED};
  }
  require(!array->is_part && (array->descriptor.Flags & CUDA_ARRAY3D_DEFERRED_MAPPING) != 0);
  if (info.memOperationType == CU_MEM_OPERATION_TYPE_UNMAP) {
    require(info.memHandle.memHandle == 0);
    return {array, nullptr, 0};
  }
  require(info.memOperationType == CU_MEM_OPERATION_TYPE_MAP &&
          info.memHandleType == CU_MEM_HANDLE_TYPE_GENERIC);
  const auto pool = physical_of(info.memHandle.memHandle);
  require((pool->properties.allocFlags.usage & CU_MEM_CREATE_USAGE_TILE_POOL) != 0 &&
          pool->properties.location.id == device && info.offset % kTileBytes == 0 &&
          info.offset <= pool->size && array->size <= pool->size - info.offset);
  return {array, pool, info.offset};
}

void apply(const Mapping& mapping) {
  std::shared_ptr<Region> region;
  if (mapping.pool) {
    region = std::make_shared<Region>();
    region->backing = mapping.pool->pages;
    region->bytes = static_cast<std::byte*>(region->backing.get()) + mapping.offset;
  }
  mapping.array->pool = mapping.pool;
  mapping.array->region = region;
  for (CUarray part : mapping.array->parts) arrays().arrays.at(part)->region = region;
}

}  // namespace

CUresult cuMemMapArrayAsync(CUarrayMapInfo* list, unsigned count, CUstream handle) {
  return api([&](Call& call) {
    const auto stream = call.stream(handle);
    require(list != nullptr && count != 0);
    call.submit(stream, {});  // fails on a capturing stream
    std::vector<Mapping> mappings;
    for (const CUarrayMapInfo& info : std::span(list, count))
      mappings.push_back(check(info, stream->context->device));
    for (const Mapping& mapping : mappings) apply(mapping);
  });
}
