// Allocations in stream order. One exists from its call on; a free takes effect in its stream.
#include "server/simulator/device/graphs/capture.hpp"
#include "server/simulator/device/memory/pools.hpp"

using namespace rgpu;
using namespace rgpu::cpu;

namespace {

void release(Memory& memory, const Region& region) {
  if (const auto pool = region.pool) {
    pool->leaving.erase(region.address);
    pool->occupied -= region.charge;
    pool->trim(pool->release_threshold);
  }
  memory.release(region.address);
}

void count_as_freed(const Region& region) {
  if (region.pool && !region.pool->is_imported) region.pool->used.now -= region.size;
}

// What the stream has freed is free for its later work. Earlier kernels must still find the bytes
// that they were given, so the block may not shrink.
std::shared_ptr<Region> reuse(Memory& memory, Pool& pool, const Stream& stream, std::size_t size) {
  for (const auto& [address, freed_in] : pool.leaving) {
    const auto old = memory.allocation_at(address);
    if (freed_in.get() != &stream || old->share || size < old->size || size > old->charge) continue;
    pool.leaving.erase(old->address);
    Region region = *old;
    old->pool.reset();
    region.size = size;
    region.is_leaving = false;
    return memory.add(std::move(region));
  }
  return nullptr;
}

bool has_room(const Memory& memory, const Pool& pool, std::size_t size) {
  const std::size_t most = pool.properties.maxSize;
  return size <= memory.free_bytes(pool.device()) &&
         (most == 0 || pool.occupied + size <= ptx::round_up(most, kMappingUnit));
}

std::shared_ptr<Region> extend(Call& call, const std::shared_ptr<Pool>& pool, std::size_t size) {
  Memory& memory = call.driver.memory;
  if (!has_room(memory, *pool, size) && size <= kDeviceBytes) {
    Markers frees;
    for (const auto& [address, stream] : pool->leaving)
      frees.push_back({stream, stream->submitted});
    call.wait(frees);
  }
  require(has_room(memory, *pool, size), CUDA_ERROR_OUT_OF_MEMORY);
  Region region;
  region.kind = Region::kPooled;
  region.device = pool->device();
  region.access = pool->access;
  region.pool = pool;
  region.size = size;
  auto made = memory.allocate(std::move(region));
  pool->occupied += made->charge;
  pool->reserved.set(std::max(pool->reserved.now, ptx::round_up(pool->occupied, kMappingUnit)));
  return made;
}

CUdeviceptr allocate(Call& call, const std::shared_ptr<Pool>& pool, Stream& stream,
                     std::size_t size) {
  require(!pool->is_imported);
  if (size == 0) return 0;
  if (is_capturing(stream)) {
    CUgraphNodeParams node{};
    node.type = CU_GRAPH_NODE_TYPE_MEM_ALLOC;
    node.alloc.poolProps = pool->properties;
    node.alloc.bytesize = size;
    capture(call, stream, node);
    return node.alloc.dptr;
  }
  auto region = reuse(call.driver.memory, *pool, stream, size);
  if (!region) region = extend(call, pool, size);
  pool->used.set(pool->used.now + size);
  return region->address;
}

}  // namespace

void cpu::free_pooled(Call& call, Region& region) {
  require(!region.is_leaving);
  count_as_freed(region);
  release(call.driver.memory, region);
}

CUresult cuMemAllocAsync(CUdeviceptr* address, std::size_t size, CUstream handle) {
  return api([&](Call& call) {
    const auto stream = call.stream(handle);
    require(address != nullptr);
    *address = allocate(call, current_pool(call, stream->context->device), *stream, size);
  });
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, std::size_t size, CUmemoryPool pool,
                                 CUstream handle) {
  return api([&](Call& call) {
    const auto stream = call.stream(handle);
    require(address != nullptr);
    *address = allocate(call, pool_of(pool), *stream, size);
  });
}

// The programming guide: it also takes what the synchronous allocators gave.
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream handle) {
  return api([&](Call& call) {
    const auto stream = call.stream(handle);
    if (address == 0) return;
    if (is_capturing(*stream)) {
      CUgraphNodeParams node{};
      node.type = CU_GRAPH_NODE_TYPE_MEM_FREE;
      node.free.dptr = address;
      return capture(call, *stream, node);
    }
    const auto region = call.driver.memory.allocation_at(address);
    require(region && region->address == address && !region->is_leaving);
    if (region->on_free) return std::function(region->on_free)();
    require(region->kind != Region::kManaged, CUDA_ERROR_NOT_SUPPORTED);
    require(region->kind == Region::kPooled || region->kind == Region::kDevice);
    auto let_go = [address, id = region->id] {
      const std::lock_guard lock(driver().mutex);
      const auto found = driver().memory.allocation_at(address);
      if (found && found->id == id) release(driver().memory, *found);
    };
    // The task needs the lock, so it cannot run before the rest of this call.
    call.submit(stream, {.work = let_go, .runs_after_fault = true});
    require(call.driver.memory.allocation_at(address) == region && !region->is_leaving);
    region->is_leaving = true;
    count_as_freed(*region);
    if (region->pool) region->pool->leaving[address] = stream;
  });
}

CUresult cuMemPoolExportPointer(CUmemPoolPtrExportData* data, CUdeviceptr address) {
  return api([&](Call& call) {
    const auto region = call.driver.memory.allocation_at(address);
    require(data != nullptr && region && region->pool && region->pool->file &&
            !region->pool->is_imported && !region->is_leaving);
    *data = handle_for<CUmemPoolPtrExportData>(share(call, region, region->pool->file->label.pool));
  });
}

CUresult cuMemPoolImportPointer(CUdeviceptr* address, CUmemoryPool handle,
                                CUmemPoolPtrExportData* data) {
  return api([&](Call& call) {
    Region region;
    region.kind = Region::kPooled;
    region.pool = pool_of(handle);
    region.access = region.pool->access;
    require(address != nullptr && data != nullptr && region.pool->is_imported);
    const SharedFile file = SharedFile::fetch(call, ticket_in(*data), Label::kAllocation);
    require(file.label.pool == region.pool->file->label.pool);
    *address = open_shared(call, ticket_in(*data), file, std::move(region));
  });
}
