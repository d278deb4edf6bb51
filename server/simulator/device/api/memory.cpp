// Allocating, pinning and describing memory.
#include <cstring>

#include "server/simulator/device/call.hpp"
#include "server/simulator/device/contexts.hpp"
#include "server/simulator/device/graphs/capture.hpp"
#include "server/simulator/device/memory/pools.hpp"
#include "server/simulator/device/memory/virtual.hpp"
#include "server/simulator/device/quirks.hpp"

using namespace rgpu::cpu;

namespace {

std::uint64_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

std::shared_ptr<Region> host_region(Call& call, const void* pointer) {
  call.context();
  auto region = call.driver.memory.allocation_at(address_of(pointer));
  require(region && region->is_host());
  return region;
}

// An allocation names its own context, so none need be current: Numba frees after it has popped.
std::shared_ptr<Context> context_for_free(Call& call, std::uint64_t address) {
  const auto region = call.driver.memory.allocation_at(address);
  const bool needs_current = !region || !region->context || !Call::thread().context_stack.empty();
  return needs_current ? call.context() : region->context;
}

void synchronize_and_release(Call& call, std::uint64_t address, Region::Kind kind,
                             CUresult unknown = CUDA_ERROR_INVALID_VALUE) {
  const auto current = context_for_free(call, address);
  require_safe_from_captures(call);
  const auto region = call.driver.memory.allocation_at(address);
  require(region != nullptr, unknown);
  require(region->address == address && !region->is_leaving &&
          (region->kind == kind || (kind == Region::kDevice && region->kind == Region::kManaged)));
  if (region->context != current) call.wait(work_of(*region->context));
  wait_for_green_contexts(call, *region->context);
  call.synchronize(*current);
  require(call.driver.memory.allocation_at(address) == region, unknown);
  call.driver.memory.release(address);
}

// For a mapping, the range is its reservation.
std::pair<CUdeviceptr, std::size_t> range_of(const Region& region) {
  if (region.kind == Region::kMapping) return reservation_around(region.address);
  return {region.address, region.size};
}

unsigned handle_types_of(const Region& region) {
  return region.physical ? region.physical->properties.requestedHandleTypes
         : region.pool   ? region.pool->properties.handleTypes
                         : CU_MEM_HANDLE_TYPE_NONE;
}

unsigned current_rights(const Region& region) {
  const auto& stack = Call::thread().context_stack;
  if (!stack.empty()) return rights(*stack.back(), region);
  return region.access ? (*region.access)[region.device] : CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
}

// Without a region, gives the value that stands for memory that CUDA does not know.
void describe(const Region* region, CUdeviceptr address, CUpointer_attribute attribute,
              void* data) {
  require(data != nullptr);
  auto give = [data](auto value) { std::memcpy(data, &value, sizeof value); };
  const bool known = region != nullptr;
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return give(address_of(known ? region->context.get() : nullptr));
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return give(!known ? 0 : region->is_host() ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return give(known ? address : 0);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return give(!known || region->host_can_use() ? address : 0);
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
      return give(known && region->sync_memops ? 1 : 0);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID:
      return give(known ? region->id : 0);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return give(known ? region->device : CU_DEVICE_INVALID);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return give(known ? range_of(*region).first : 0);
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
      return give(known ? region->address : 0);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return give(known ? range_of(*region).second : 0);
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
      return give(known ? region->size : 0);
    case CU_POINTER_ATTRIBUTE_MAPPED:
      return give(known ? 1 : 0);
    case CU_POINTER_ATTRIBUTE_ACCESS_FLAGS:
      return give(known ? current_rights(*region) : 0);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return give(known && region->is_managed() ? 1 : 0);
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
      return give(known && region->kind == Region::kDevice ? 1 : 0);
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE:
    case CU_POINTER_ATTRIBUTE_IS_HW_DECOMPRESS_CAPABLE:
      return give(0);
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
      return give(std::uint64_t{known ? handle_types_of(*region) : 0});
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
      return give(address_of(known ? region->pool.get() : nullptr));
    default:
      throw Failure{CUDA_ERROR_INVALID_VALUE};
  }
}

}  // namespace

CUresult cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  return api([&](Call& call) {
    const CUdevice device = call.context()->device;
    if (free != nullptr) *free = call.driver.memory.free_bytes(device);
    if (total != nullptr) *total = kDeviceBytes;
  });
}

CUresult cuMemAlloc_v2(CUdeviceptr* address, std::size_t size) {
  return api([&](Call& call) {
    const auto context = call.context();
    require_safe_from_captures(call);
    require(address != nullptr && size != 0);
    *address = call.driver.memory.allocate(context, Region::kDevice, size)->address;
  });
}

CUresult cuMemAllocPitch_v2(CUdeviceptr* address, std::size_t* pitch, std::size_t width,
                            std::size_t height, unsigned element_size) {
  return api([&](Call& call) {
    const auto context = call.context();
    require_safe_from_captures(call);
    require(address != nullptr && pitch != nullptr && width != 0 && width <= kMaxPitch &&
            height != 0 && (element_size == 4 || element_size == 8 || element_size == 16));
    require(height <= kDeviceBytes, CUDA_ERROR_OUT_OF_MEMORY);
    const std::size_t row = ptx::round_up(width, kAllocationUnit);
    *address = call.driver.memory.allocate(context, Region::kDevice, row * height)->address;
    *pitch = row;
  });
}

CUresult cuMemFree_v2(CUdeviceptr address) {
  return api([&](Call& call) {
    const auto region = call.driver.memory.allocation_at(address);
    if (region && region->address == address && region->on_free) {
      call.context();
      require_safe_from_captures(call);
      std::function(region->on_free)();
    } else if (region && region->address == address && region->pool) {
      require_safe_from_captures(call);
      free_pooled(call, *region);
    } else if (address != 0) {
      synchronize_and_release(call, address, Region::kDevice);
    }
  });
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr* base, std::size_t* size, CUdeviceptr address) {
  return api([&](Call& call) {
    call.context();
    const auto region = call.driver.memory.allocation_at(address);
    require(region && region->is_backed, CUDA_ERROR_NOT_FOUND);
    if (base != nullptr) *base = region->address;
    if (size != nullptr) *size = region->size;
  });
}

CUresult cuMemHostAlloc(void** pointer, std::size_t size, unsigned flags) {
  return api([&](Call& call) {
    const auto context = call.context();
    require_safe_from_captures(call);
    require(flags < 2 * CU_MEMHOSTALLOC_WRITECOMBINED);
    out(pointer) = nullptr;
    if (size == 0) return;
    const auto region = call.driver.memory.allocate(context, Region::kHostAllocated, size);
    region->flags = flags;
    *pointer = region->bytes;
  });
}

CUresult cuMemAllocHost_v2(void** pointer, std::size_t size) {
  return cuMemHostAlloc(pointer, size, 0);
}

CUresult cuMemFreeHost(void* pointer) {
  return api([&](Call& call) {
    if (pointer != nullptr)
      synchronize_and_release(call, address_of(pointer), Region::kHostAllocated);
  });
}

// With unified addressing, all pinned memory is mapped whether or not that was asked for.
CUresult cuMemHostGetFlags(unsigned* flags, void* pointer) {
  return api([&](Call& call) {
    out(flags) = host_region(call, pointer)->flags | CU_MEMHOSTALLOC_DEVICEMAP;
  });
}

CUresult cuMemHostRegister_v2(void* pointer, std::size_t size, unsigned flags) {
  return api([&](Call& call) {
    const auto context = call.context();
    require_safe_from_captures(call);
    require(pointer != nullptr && flags < 2 * CU_MEMHOSTREGISTER_READ_ONLY);
    require(flags < CU_MEMHOSTREGISTER_IOMEMORY, CUDA_ERROR_NOT_SUPPORTED);
    call.wait(has(Quirk::kRegistrationWaits) ? work_of(*context) : Markers());
    call.driver.memory.register_host(context, pointer, size)->flags = flags;
  });
}

CUresult cuMemHostUnregister(void* pointer) {
  return api([&](Call& call) {
    require(pointer != nullptr);
    synchronize_and_release(call, address_of(pointer), Region::kHostRegistered,
                            CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
  });
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr* address, void* pointer, unsigned flags) {
  return api([&](Call& call) {
    call.context();
    const auto region = call.driver.memory.allocation_at(address_of(pointer));
    require(region && region->host_can_use() && flags == 0);
    out(address) = address_of(pointer);
  });
}

CUresult cuPointerGetAttribute(void* data, CUpointer_attribute attribute, CUdeviceptr address) {
  return api([&](Call& call) {
    const auto region = call.driver.memory.allocation_at(address);
    require(region && (attribute != CU_POINTER_ATTRIBUTE_HOST_POINTER || region->host_can_use()));
    describe(region.get(), address, attribute, data);
  });
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** data,
                                CUdeviceptr address) {
  return api([&](Call& call) {
    require(count != 0 && attributes != nullptr && data != nullptr);
    const auto region = call.driver.memory.allocation_at(address);
    for (unsigned i = 0; i < count; ++i) describe(region.get(), address, attributes[i], data[i]);
  });
}

CUresult cuPointerSetAttribute(const void* value, CUpointer_attribute attribute,
                               CUdeviceptr address) {
  return api([&](Call& call) {
    const auto region = call.driver.memory.allocation_at(address);
    require(region && value != nullptr && attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS);
    region->sync_memops = *static_cast<const unsigned char*>(value) != 0;
  });
}
