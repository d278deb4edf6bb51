// Virtual memory management. A reservation is claimed as a whole, and each mapping is a range.

#include "client/call/objects/memory.hpp"
#include "client/memory/device_memory.hpp"
#include "client/memory/spare/spare_memory.hpp"
#include "generated/memory/shim_calls.hpp"
#include "proto/api/driver/memory_properties.hpp"
#include "proto/base/mapping.hpp"
#include "shim/driver/memory/shareable.hpp"

namespace rgpu::shim {
namespace {

CUresult check(const Call& call, const CUmemAllocationProp* properties) {
  if (properties == nullptr || properties->win32HandleMetaData != nullptr) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return check_properties(call, on_wire(*properties));
}

// Takes one off one of an allocation's counts, and forgets it when both are 0.
void count_down(Session& session, HandleId id, unsigned Allocation::*count) RGPU_LOCKED {
  auto* allocation = session.find<Allocation>(id);
  if (allocation == nullptr || allocation->*count == 0) return;
  --(allocation->*count);
  if (allocation->references == 0 && allocation->mappings == 0) session.handles.erase(id);
}

std::vector<Range> mappings_in(const Call& call, CUdeviceptr address, std::size_t size) {
  std::vector<Range> found = call.session().ranges.within(address, size);
  std::erase_if(found, [](const Range& range) { return range.memory != Memory::kMapping; });
  return found;
}

// Their sizes, by address.
struct Reservations : Part {
  std::map<CUdeviceptr, std::size_t> sizes;
};

// The rules of cuMemMap in cuda.h. An allocation's size is a multiple of its granularity, so its
// multiples are aligned too. Page tables are filled only when access is granted, which waits.
bool is_sure_to_map(const Call& call, CUdeviceptr address, std::size_t size, HandleId handle) {
  constexpr std::size_t kLargestGranularity = 2 << 20;
  Session& session = call.session();
  const auto* allocation = session.find<Allocation>(handle);
  const auto& reservations = session.parts.get<Reservations>().sizes;
  const auto above = reservations.upper_bound(address);
  if (allocation == nullptr || allocation->references == 0 || size == 0 ||
      size != allocation->size || above == reservations.begin())
    return false;
  const auto [start, reserved] = *std::prev(above);
  return start % kLargestGranularity == 0 && (address - start) % size == 0 &&
         Range{start, reserved}.holds(address, size) &&
         session.ranges.find(address, size) == nullptr;
}

}  // namespace

// The wanted address is only a hint, and one that this process has a use for is not passed on.
CUresult by_hand::cuMemAddressReserve(Call& call, CUdeviceptr* ptr, size_t size, size_t alignment,
                                      CUdeviceptr addr, unsigned long long flags) {
  if (addr % kPageBytes == 0 && !call.session().addresses.is_device(addr - 1)) addr = 0;
  if (const CUresult result =
          remote::cuMemAddressReserve(call, ptr, size, alignment, addr, flags)) {
    return result;
  }
  if (ptr == nullptr) return CUDA_SUCCESS;
  if (claim_addresses(call, *ptr, size)) {
    call.session().parts.get<Reservations>().sizes[*ptr] = size;
    return CUDA_SUCCESS;
  }
  remote::cuMemAddressFree(call, *ptr, size);
  return CUDA_ERROR_OUT_OF_MEMORY;
}

// Forgotten first, as another thread may be given the address before this call has its reply.
CUresult by_hand::cuMemAddressFree(Call& call, CUdeviceptr ptr, size_t size) {
  auto& reservations = call.session().parts.get<Reservations>().sizes;
  auto reservation = reservations.extract(ptr);
  const CUresult result = remote::cuMemAddressFree(call, ptr, size);
  if (result != CUDA_SUCCESS) reservations.insert(std::move(reservation));
  return result;
}

CUresult by_hand::cuMemGetAllocationGranularity(Call& call, size_t* granularity,
                                                const CUmemAllocationProp* prop,
                                                CUmemAllocationGranularity_flags option) {
  if (const CUresult result = check(call, prop)) return result;
  return remote::rgpuGetGranularity(call, granularity, on_wire(*prop), option);
}

CUresult by_hand::cuMemCreate(Call& call, CUmemGenericAllocationHandle* handle, size_t size,
                              const CUmemAllocationProp* prop, unsigned long long flags) {
  if (const CUresult result = check(call, prop)) return result;
  withdraw_closed_descriptors(call);
  if (const CUresult result =
          flags == 0 ? create_allocation(call, handle, size, on_wire(*prop))
                     : remote::rgpuCreateAllocation(call, handle, size, on_wire(*prop), flags))
    return result;
  if (auto* made = handle != nullptr ? call.session().find<Allocation>(*handle) : nullptr) {
    made->size = size;
    made->device = prop->location.id;
  }
  return CUDA_SUCCESS;
}

CUresult by_hand::cuMemGetAllocationPropertiesFromHandle(Call& call, CUmemAllocationProp* prop,
                                                         CUmemGenericAllocationHandle handle) {
  rgpuMemoryProperties properties{};
  if (const CUresult result = remote::rgpuGetAllocationProperties(call, &properties, handle)) {
    return result;
  }
  return answer(prop, as_allocation(properties));
}

CUresult by_hand::cuMemRetainAllocationHandle(Call& call, CUmemGenericAllocationHandle* handle,
                                              void* addr) {
  const std::vector<Range> mappings = mappings_in(call, address_of(addr), 1);
  if (handle == nullptr || mappings.empty()) return CUDA_ERROR_INVALID_VALUE;
  const HandleId id = mappings.front().owner;
  if (const CUresult result = remote::rgpuRetainAllocation(call, address_of(addr), id))
    return result;
  if (auto* allocation = call.session().find<Allocation>(id)) ++allocation->references;
  return answer(handle, id);
}

CUresult by_hand::cuMemRelease(Call& call, CUmemGenericAllocationHandle handle) {
  withdraw_closed_descriptors(call);
  const auto* allocation = call.session().find<Allocation>(id_of(handle));
  const Terms terms = wait_if(allocation == nullptr || allocation->references == 0);
  if (const CUresult result = remote::cuMemRelease(call, handle, terms)) return result;
  count_down(call.session(), handle, &Allocation::references);
  return CUDA_SUCCESS;
}

CUresult by_hand::cuMemMap(Call& call, CUdeviceptr ptr, size_t size, size_t offset,
                           CUmemGenericAllocationHandle handle, unsigned long long flags) {
  give_back_spare_memory(call);
  const bool is_sure = offset == 0 && flags == 0 && is_sure_to_map(call, ptr, size, handle);
  if (const CUresult result =
          remote::cuMemMap(call, ptr, size, offset, handle, flags, wait_if(!is_sure)))
    return result;
  Range mapping{ptr, size, Memory::kMapping, 0, handle};
  if (auto* allocation = call.session().find<Allocation>(id_of(handle))) {
    ++allocation->mappings;
    mapping.device = allocation->device;
  }
  call.session().ranges.add(mapping);
  return CUDA_SUCCESS;
}

CUresult by_hand::cuMemUnmap(Call& call, CUdeviceptr ptr, size_t size) {
  if (const CUresult result = remote::cuMemUnmap(call, ptr, size)) return result;
  for (const Range& mapping : mappings_in(call, ptr, size)) {
    call.session().ranges.erase(mapping.base);
    count_down(call.session(), mapping.owner, &Allocation::mappings);
  }
  return CUDA_SUCCESS;
}

// Rights that were set on part of a mapping count for none of it, so calls on it wait.
CUresult by_hand::cuMemSetAccess(Call& call, CUdeviceptr ptr, size_t size,
                                 const CUmemAccessDesc* desc, size_t count) {
  if (const CUresult result = remote::cuMemSetAccess(call, ptr, size, desc, count)) return result;
  for (Range& mapping : mappings_in(call, ptr, size)) {
    const bool whole = mapping.base >= ptr && mapping.base + mapping.size <= ptr + size;
    for (const CUmemAccessDesc& access : std::span(desc, desc != nullptr ? count : 0)) {
      if (access.location.type != CU_MEM_LOCATION_TYPE_DEVICE) continue;
      mapping.set_writable(access.location.id,
                           whole && access.flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    }
    call.session().ranges.add(mapping);
  }
  return CUDA_SUCCESS;
}

}  // namespace rgpu::shim
