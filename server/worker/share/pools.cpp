// Pools. What counts is what a pool has reserved from the device, used or not.

#include <map>
#include <mutex>

#include "server/worker/dispatch/relaxed_capture.hpp"
#include "server/worker/share/meter.hpp"

namespace rgpu::worker::meter {
namespace {

struct Pool {
  CUmemoryPool handle = nullptr;  // null once it is destroyed; its allocations keep its memory
  Charge charge{};
  std::uint64_t used = 0;

  std::uint64_t slack() const { return charge.bytes() - std::min(used, charge.bytes()); }
};

struct Allocation {
  std::shared_ptr<Pool> pool;
  std::uint64_t size = 0;
};

// Held through an allocation, during which make_room() comes back here.
std::recursive_mutex pools_mutex;
std::map<CUmemoryPool, std::shared_ptr<Pool>> pools;
std::map<CUdeviceptr, Allocation> allocations;
std::atomic<bool> has_allocated;
std::atomic<bool> may_shrink;  // the driver does that when it is synchronised

std::uint64_t reserved_by(const Pool& pool) {
  cuuint64_t bytes = 0;
  if (pool.handle != nullptr)
    real().cuMemPoolGetAttribute(pool.handle, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &bytes);
  return std::max<std::uint64_t>(bytes, pool.used);
}

CUresult note_pool(CUresult result, const CUmemoryPool* handle, const CUmemLocation* location,
                   CUmemAllocationType type) {
  if (result != CUDA_SUCCESS || handle == nullptr || location == nullptr) return result;
  const Account account = account_at(*location, type == CU_MEM_ALLOCATION_TYPE_MANAGED);
  const std::lock_guard lock(pools_mutex);
  if (!pools.contains(*handle))
    pools[*handle] = std::make_shared<Pool>(Pool{*handle, Charge(account)});
  return result;
}

template <auto get>
CUresult find_devices_pool(CUmemoryPool* pool, CUdevice device) {
  const CUmemLocation location{CU_MEM_LOCATION_TYPE_DEVICE, {device}};
  return note_pool((real().*get)(pool, device), pool, &location, CU_MEM_ALLOCATION_TYPE_PINNED);
}

template <auto get>
CUresult find_locations_pool(CUmemoryPool* pool, CUmemLocation* location,
                             CUmemAllocationType type) {
  return note_pool((real().*get)(pool, location, type), pool, location, type);
}

CUresult try_in(const std::shared_ptr<Pool>& pool, CUdeviceptr& made, std::uint64_t size,
                CUstream stream, const std::function<CUresult()>& allocate) {
  if (size > pool->slack() &&
      !pool->charge.set(std::min(size, UINT64_MAX - pool->used) + pool->used)) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  CUresult result = allocate();
  if (result == CUDA_SUCCESS) pool->used += size;
  // A pool grows in steps of its own choosing, also when its free memory is in pieces.
  if (!pool->charge.set(reserved_by(*pool)) && result == CUDA_SUCCESS) {
    real().cuMemFreeAsync(std::exchange(made, 0), stream);
    pool->used -= size;
    pool->charge.force(reserved_by(*pool));
    result = CUDA_ERROR_OUT_OF_MEMORY;
  }
  if (result == CUDA_SUCCESS) allocations[made] = {pool, size};
  may_shrink = may_shrink || pool->slack() != 0;
  return result;
}

// In a capture this makes a graph's node, and takes nothing yet.
bool takes_memory(const CUdeviceptr* made, std::size_t size, CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  real().cuStreamIsCapturing(stream, &status);
  return made != nullptr && size != 0 && status == CU_STREAM_CAPTURE_STATUS_NONE;
}

CUresult count(CUmemoryPool handle, CUdeviceptr& made, std::size_t size, CUstream stream,
               const std::function<CUresult()>& allocate) {
  std::unique_lock lock(pools_mutex);
  const auto found = pools.find(handle);
  if (found == pools.end()) return allocate();  // an imported one, which the driver refuses
  const std::shared_ptr<Pool> pool = found->second;
  has_allocated = true;
  const CUresult result = try_in(pool, made, size, stream, allocate);
  if (result != CUDA_ERROR_OUT_OF_MEMORY) return result;

  auto give_back = [&] {
    const RelaxedCapture relaxed(real(), true);
    if (may_shrink) {
      lock.unlock();
      real().cuStreamSynchronize(stream);
      lock.lock();
    }
    settle_pools(true);
    trim_graphs();
  };
  give_back();
  const CUresult second = try_in(pool, made, size, stream, allocate);
  if (second == CUDA_ERROR_OUT_OF_MEMORY) give_back();
  return second;
}

CUresult allocate_from_current(CUdeviceptr* made, std::size_t size, CUstream stream) {
  auto allocate = [&] { return real().cuMemAllocAsync(made, size, stream); };
  if (!takes_memory(made, size, stream)) return allocate();
  CUdevice device = 0;
  CUcontext context = nullptr;
  CUmemoryPool pool = nullptr;
  if (real().cuStreamGetCtx(stream, &context) == CUDA_SUCCESS &&
      real().cuCtxPushCurrent_v2(context) == CUDA_SUCCESS) {
    real().cuCtxGetDevice(&device);
    real().cuCtxPopCurrent_v2(&context);
  }
  find_devices_pool<&Driver::cuDeviceGetMemPool>(&pool, device);
  return count(pool, *made, size, stream, allocate);
}

CUresult destroy_pool(CUmemoryPool handle) {
  const std::lock_guard lock(pools_mutex);
  if (const CUresult result = real().cuMemPoolDestroy(handle)) return result;
  if (const auto entry = pools.extract(handle)) entry.mapped()->handle = nullptr;
  return CUDA_SUCCESS;
}

template <auto call, class... Arguments>
CUresult then_settle(Arguments... arguments) {
  const CUresult result = (real().*call)(arguments...);
  settle_pools(false);
  return result;
}

}  // namespace

CUresult free_in_pool(CUdeviceptr address, const std::function<CUresult()>& free) {
  if (!has_allocated) return free();
  std::unique_lock lock(pools_mutex);
  auto entry = allocations.extract(address);
  lock.unlock();
  const CUresult result = free();
  if (entry.empty()) return result;
  lock.lock();
  if (result != CUDA_SUCCESS) {
    allocations.insert(std::move(entry));
    return result;
  }
  const Allocation freed = std::move(entry.mapped());
  freed.pool->used -= freed.size;
  if (freed.pool->handle != nullptr) freed.pool->charge.lower_to(reserved_by(*freed.pool));
  may_shrink = true;
  return result;
}

void settle_pools(bool trim) {
  if (!may_shrink) return;
  const std::unique_lock lock(pools_mutex, std::try_to_lock);
  if (!lock) return;
  const RelaxedCapture relaxed(real(), trim);
  bool has_slack = false;
  for (const auto& [handle, pool] : pools) {
    if (pool->slack() == 0) continue;
    if (trim) real().cuMemPoolTrimTo(handle, 0);
    pool->charge.lower_to(reserved_by(*pool));
    has_slack = has_slack || pool->slack() != 0;
  }
  may_shrink = has_slack;
}

void count_pools(Driver& table) {
  table.cuMemPoolCreate = [](CUmemoryPool* pool, const CUmemPoolProps* properties) {
    return note_pool(real().cuMemPoolCreate(pool, properties), pool, &properties->location,
                     properties->allocType);
  };
  table.cuDeviceGetDefaultMemPool = find_devices_pool<&Driver::cuDeviceGetDefaultMemPool>;
  table.cuDeviceGetMemPool = find_devices_pool<&Driver::cuDeviceGetMemPool>;
  table.cuMemGetDefaultMemPool = find_locations_pool<&Driver::cuMemGetDefaultMemPool>;
  table.cuMemGetMemPool = find_locations_pool<&Driver::cuMemGetMemPool>;
  table.cuMemPoolDestroy = destroy_pool;
  table.cuMemAllocAsync = allocate_from_current;
  table.cuMemAllocFromPoolAsync = [](CUdeviceptr* made, std::size_t size, CUmemoryPool pool,
                                     CUstream stream) {
    auto allocate = [&] { return real().cuMemAllocFromPoolAsync(made, size, pool, stream); };
    return takes_memory(made, size, stream) ? count(pool, *made, size, stream, allocate)
                                            : allocate();
  };
  table.cuMemPoolImportPointer = [](CUdeviceptr* opened, CUmemoryPool pool,
                                    CUmemPoolPtrExportData* data) {
    if (const CUresult result = real().cuMemPoolImportPointer(opened, pool, data)) return result;
    if (opened == nullptr || count_borrowed(*opened)) return CUDA_SUCCESS;
    real().cuMemFree_v2(*opened);
    return CUDA_ERROR_OUT_OF_MEMORY;
  };
  table.cuMemPoolTrimTo = then_settle<&Driver::cuMemPoolTrimTo>;
  table.cuStreamSynchronize = then_settle<&Driver::cuStreamSynchronize>;
  table.cuEventSynchronize = then_settle<&Driver::cuEventSynchronize>;
  table.cuCtxSynchronize = then_settle<&Driver::cuCtxSynchronize>;
  table.cuCtxSynchronize_v2 = then_settle<&Driver::cuCtxSynchronize_v2>;
}

}  // namespace rgpu::worker::meter
