// Physical allocations. A released handle must not reach the driver, so references are counted
// here.

#include "generated/memory/worker_calls.hpp"
#include "proto/api/driver/memory_properties.hpp"

namespace rgpu::worker {
namespace {

struct Retains : Part {
  std::mutex mutex;
  std::map<HandleId, std::uint64_t> beyond_first;
};

}  // namespace

CUresult by_hand::rgpuGetGranularity(Request& request, size_t* granularity,
                                     rgpuMemoryProperties properties,
                                     CUmemAllocationGranularity_flags option) {
  const CUmemAllocationProp described = as_allocation(properties);
  return request.driver().cuMemGetAllocationGranularity(granularity, &described, option);
}

CUresult by_hand::rgpuCreateAllocation(Request& request, CUmemGenericAllocationHandle* handle,
                                       size_t size, rgpuMemoryProperties properties,
                                       unsigned long long flags) {
  const CUmemAllocationProp described = as_allocation(properties);
  return request.driver().cuMemCreate(handle, size, &described, flags);
}

CUresult by_hand::rgpuCreateAllocations(Request& request, CUmemGenericAllocationHandle* handles,
                                        size_t count, size_t size,
                                        rgpuMemoryProperties properties) {
  const Driver& driver = request.driver();
  if (count == 0) return CUDA_ERROR_INVALID_VALUE;
  check(rgpuCreateAllocation(request, &required(handles), size, properties, 0));
  std::size_t available = 0;
  std::size_t total = 0;
  if (driver.cuMemGetInfo_v2(&available, &total) != CUDA_SUCCESS) return CUDA_SUCCESS;
  for (std::size_t at = 1; at < count && at * size <= available / 2; ++at) {
    if (rgpuCreateAllocation(request, &handles[at], size, properties, 0) == CUDA_SUCCESS) continue;
    handles[at] = 0;
    break;
  }
  return CUDA_SUCCESS;
}

CUresult by_hand::rgpuGetAllocationProperties(Request& request, rgpuMemoryProperties* properties,
                                              CUmemGenericAllocationHandle handle) {
  CUmemAllocationProp described{};
  check(request.driver().cuMemGetAllocationPropertiesFromHandle(&described, handle));
  required(properties) = on_wire(described);
  return CUDA_SUCCESS;
}

CUresult by_hand::rgpuRetainAllocation(Request& request, CUdeviceptr address, cuuint64_t id) {
  auto& retains = request.worker().parts.get<Retains>();
  const std::lock_guard lock(retains.mutex);
  CUmemGenericAllocationHandle handle = 0;
  check(request.driver().cuMemRetainAllocationHandle(&handle, reinterpret_cast<void*>(address)));
  Handles& handles = request.worker().handles;
  if (handles.find(id, Kind::kAllocation) == as_handle<void*>(handle)) {
    ++retains.beyond_first[id];
  } else {
    handles.bind(id, Kind::kAllocation, as_handle<void*>(handle), 0, 0);
  }
  return CUDA_SUCCESS;
}

CUresult by_hand::cuMemRelease(Request& request, CUmemGenericAllocationHandle handle) {
  auto& retains = request.worker().parts.get<Retains>();
  const std::lock_guard lock(retains.mutex);
  // Again, as another lane may have released it since this command was decoded.
  request.find<CUmemGenericAllocationHandle>(request.subject());
  check(request.driver().cuMemRelease(handle));
  const auto found = retains.beyond_first.find(request.subject());
  if (found == retains.beyond_first.end()) {
    request.worker().handles.erase(request.subject());
  } else if (--found->second == 0) {
    retains.beyond_first.erase(found);
  }
  return CUDA_SUCCESS;
}

}  // namespace rgpu::worker
