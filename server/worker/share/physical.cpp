// Allocations of the virtual memory API. One lasts while it has a handle, a mapping or a
// descriptor.

#include <map>
#include <mutex>

#include "server/worker/share/meter.hpp"

namespace rgpu::worker::meter {
namespace {

using Handle = CUmemGenericAllocationHandle;
using Held = std::shared_ptr<const Charge>;

struct References {
  Held charge;
  std::uint64_t count = 0;
};

// Held through each call that ends a handle or a mapping, since the driver may reuse it at once.
std::mutex physical_mutex;
std::map<Handle, References> handles;
std::map<CUdeviceptr, Held> mappings;

void add_reference(Handle handle, Held charge) {
  References& references = handles[handle];
  if (references.count++ == 0) references.charge = std::move(charge);
}

CUresult create(Handle* made, std::size_t size, const CUmemAllocationProp* properties,
                unsigned long long flags) {
  Charge charge(account_at(properties->location, false));
  if (!make_room(charge, size)) return CUDA_ERROR_OUT_OF_MEMORY;
  if (const CUresult result = real().cuMemCreate(made, size, properties, flags)) return result;
  const std::lock_guard lock(physical_mutex);
  if (made != nullptr) add_reference(*made, std::make_shared<Charge>(std::move(charge)));
  return CUDA_SUCCESS;
}

CUresult retain(Handle* handle, void* address) {
  const std::lock_guard lock(physical_mutex);
  if (const CUresult result = real().cuMemRetainAllocationHandle(handle, address)) return result;
  const auto above = mappings.upper_bound(reinterpret_cast<CUdeviceptr>(address));
  if (above != mappings.begin()) add_reference(*handle, std::prev(above)->second);
  return CUDA_SUCCESS;
}

CUresult release(Handle handle) {
  const std::lock_guard lock(physical_mutex);
  if (const CUresult result = real().cuMemRelease(handle)) return result;
  const auto found = handles.find(handle);
  if (found != handles.end() && --found->second.count == 0) handles.erase(found);
  return CUDA_SUCCESS;
}

CUresult map(CUdeviceptr address, std::size_t size, std::size_t offset, Handle handle,
             unsigned long long flags) {
  Held charge = charge_of(handle);
  if (const CUresult result = real().cuMemMap(address, size, offset, handle, flags)) return result;
  const std::lock_guard lock(physical_mutex);
  mappings[address] = std::move(charge);
  return CUDA_SUCCESS;
}

// It may wait for kernels, so it is the one call here that is made without the lock.
CUresult unmap(CUdeviceptr address, std::size_t size) {
  std::map<CUdeviceptr, Held> leaving;
  std::unique_lock lock(physical_mutex);
  for (auto next = mappings.lower_bound(address);
       next != mappings.end() && next->first - address < size;) {
    leaving.insert(mappings.extract(next++));
  }
  lock.unlock();
  const CUresult result = real().cuMemUnmap(address, size);
  lock.lock();
  if (result != CUDA_SUCCESS) mappings.merge(leaving);
  return result;
}

// Tiles are not followed: an array holds all that was ever mapped into it.
CUresult map_arrays(CUarrayMapInfo* list, unsigned count, CUstream stream) {
  if (const CUresult result = real().cuMemMapArrayAsync(list, count, stream)) return result;
  for (const CUarrayMapInfo& item : std::span(list, count)) {
    if (item.memOperationType != CU_MEM_OPERATION_TYPE_MAP) continue;
    hold_with_array(item.resource.array, charge_of(item.memHandle.memHandle));
  }
  return CUDA_SUCCESS;
}

}  // namespace

Held charge_of(Handle handle) {
  const std::lock_guard lock(physical_mutex);
  const auto found = handles.find(handle);
  return found != handles.end() ? found->second.charge : nullptr;
}

CUresult count_imported(Handle handle, std::uint64_t bytes) {
  CUmemAllocationProp properties{};
  real().cuMemGetAllocationPropertiesFromHandle(&properties, handle);
  Charge charge(
      account_at(properties.location, properties.location.type == CU_MEM_LOCATION_TYPE_DEVICE));
  if (!charge_of(handle) && !make_room(charge, bytes)) {
    real().cuMemRelease(handle);
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  const std::lock_guard lock(physical_mutex);
  add_reference(handle, std::make_shared<Charge>(std::move(charge)));
  return CUDA_SUCCESS;
}

void count_physical_memory(Driver& table) {
  table.cuMemCreate = create;
  table.cuMemRetainAllocationHandle = retain;
  table.cuMemRelease = release;
  table.cuMemMap = map;
  table.cuMemUnmap = unmap;
  table.cuMemMapArrayAsync = map_arrays;
}

}  // namespace rgpu::worker::meter
