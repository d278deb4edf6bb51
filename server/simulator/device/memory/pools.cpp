#include "server/simulator/device/memory/pools.hpp"

#include "proto/base/random.hpp"
#include "server/simulator/device/devices.hpp"
#include "server/simulator/device/memory/places.hpp"

using namespace rgpu;
using namespace rgpu::cpu;

namespace {

struct State {
  Handles<CUmemoryPool, Pool, CUDA_ERROR_INVALID_VALUE> pools;
  std::array<std::shared_ptr<Pool>, kMaxDevices> defaults;
  std::array<std::shared_ptr<Pool>, kMaxDevices> chosen;
};

State& state() {
  static auto* const instance = new State;
  return *instance;
}

CUmemoryPool handle_of(const std::shared_ptr<Pool>& pool) {
  return reinterpret_cast<CUmemoryPool>(pool.get());
}

std::shared_ptr<Pool> new_pool(CUdevice device, CUmemAllocationHandleType handle_types) {
  auto pool = std::make_shared<Pool>();
  pool->properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  pool->properties.handleTypes = handle_types;
  pool->properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, device};
  (*pool->access)[device] = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
  return pool;
}

std::shared_ptr<Pool> default_pool(Call& call, CUdevice device) {
  auto& pool = state().defaults[call.primary_context(device)->device];
  if (!pool) {
    pool = new_pool(device, CU_MEM_HANDLE_TYPE_NONE);
    pool->is_default = true;
    state().pools.add(pool);
  }
  return pool;
}

CUdevice pool_device(Call& call, const CUmemLocation* location, CUmemAllocationType type) {
  require(type != CU_MEM_ALLOCATION_TYPE_MANAGED, CUDA_ERROR_NOT_SUPPORTED);
  require(type == CU_MEM_ALLOCATION_TYPE_PINNED);
  return device_at(call, out(location));
}

void choose(CUdevice device, CUmemoryPool handle) {
  const auto pool = pool_of(handle);
  require(pool->device() == device && !pool->is_imported);
  state().chosen[device] = pool;
}

int* reuse_setting(Pool& pool, CUmemPool_attribute attribute) {
  const unsigned index = attribute - CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES;
  return index < pool.reuse.size() ? &pool.reuse[index] : nullptr;
}

std::uint64_t& figure(Pool& pool, CUmemPool_attribute attribute) {
  switch (attribute) {
    case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD:
      return pool.release_threshold;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT:
      return pool.reserved.now;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH:
      return pool.reserved.high;
    case CU_MEMPOOL_ATTR_USED_MEM_CURRENT:
      return pool.used.now;
    case CU_MEMPOOL_ATTR_USED_MEM_HIGH:
      return pool.used.high;
    default:
      throw Failure{CUDA_ERROR_INVALID_VALUE};
  }
}

}  // namespace

void Pool::trim(std::uint64_t kept) {
  if (kept < reserved.now) reserved.now = ptx::round_up(std::max(kept, occupied), kMappingUnit);
}

std::shared_ptr<Pool> cpu::pool_of(CUmemoryPool handle) { return state().pools.at(handle); }

std::shared_ptr<Pool> cpu::current_pool(Call& call, CUdevice device) {
  const auto standard = default_pool(call, device);
  return state().chosen[device] ? state().chosen[device] : standard;
}

CUresult cuMemPoolCreate(CUmemoryPool* handle, const CUmemPoolProps* properties) {
  return api([&](Call& call) {
    require(handle != nullptr && properties != nullptr &&
            properties->win32SecurityAttributes == nullptr);
    const CUdevice device = pool_device(call, &properties->location, properties->allocType);
    check_handle_types(properties->handleTypes);
    require(properties->usage == 0, CUDA_ERROR_NOT_SUPPORTED);
    const auto pool = new_pool(device, properties->handleTypes);
    pool->properties.maxSize = properties->maxSize;
    if (properties->handleTypes != CU_MEM_HANDLE_TYPE_NONE) {
      pool->file = SharedFile::create(
          {Label::kPool, 0, random_value<std::uint64_t>() | 1, board_of(device)});
    }
    *handle = state().pools.add(pool);
  });
}

CUresult cuMemPoolDestroy(CUmemoryPool handle) {
  return api([&](Call&) {
    const auto pool = pool_of(handle);
    require(!pool->is_default);
    if (auto& chosen = state().chosen[pool->device()]; chosen == pool) chosen.reset();
    state().pools.remove(handle);
  });
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool* handle, CUdevice device) {
  return api([&](Call& call) { out(handle) = handle_of(default_pool(call, device)); });
}

CUresult cuDeviceGetMemPool(CUmemoryPool* handle, CUdevice device) {
  return api([&](Call& call) { out(handle) = handle_of(current_pool(call, device)); });
}

CUresult cuDeviceSetMemPool(CUdevice device, CUmemoryPool handle) {
  return api([&](Call& call) { choose(call.primary_context(device)->device, handle); });
}

CUresult cuMemGetDefaultMemPool(CUmemoryPool* handle, CUmemLocation* location,
                                CUmemAllocationType type) {
  return api([&](Call& call) {
    out(handle) = handle_of(default_pool(call, pool_device(call, location, type)));
  });
}

CUresult cuMemGetMemPool(CUmemoryPool* handle, CUmemLocation* location, CUmemAllocationType type) {
  return api([&](Call& call) {
    out(handle) = handle_of(current_pool(call, pool_device(call, location, type)));
  });
}

CUresult cuMemSetMemPool(CUmemLocation* location, CUmemAllocationType type, CUmemoryPool handle) {
  return api([&](Call& call) { choose(pool_device(call, location, type), handle); });
}

CUresult cuMemPoolTrimTo(CUmemoryPool handle, std::size_t kept) {
  return api([&](Call&) { pool_of(handle)->trim(kept); });
}

CUresult cuMemPoolGetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void* value) {
  return api([&](Call&) {
    Pool& pool = *pool_of(handle);
    if (const int* setting = reuse_setting(pool, attribute)) {
      out(static_cast<int*>(value)) = *setting;
    } else {
      out(static_cast<cuuint64_t*>(value)) = figure(pool, attribute);
    }
  });
}

CUresult cuMemPoolSetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void* value) {
  return api([&](Call&) {
    Pool& pool = *pool_of(handle);
    if (int* setting = reuse_setting(pool, attribute)) {
      *setting = out(static_cast<int*>(value)) != 0 ? 1 : 0;
    } else if (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) {
      pool.release_threshold = out(static_cast<cuuint64_t*>(value));
    } else {
      require((attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH ||
               attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH) &&
              out(static_cast<cuuint64_t*>(value)) == 0);
      // The programming guide: a mark is reset to the current value.
      Pool::Gauge& gauge = attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH ? pool.used : pool.reserved;
      gauge.high = gauge.now;
    }
  });
}

CUresult cuMemPoolSetAccess(CUmemoryPool handle, const CUmemAccessDesc* changes,
                            std::size_t count) {
  return api([&](Call& call) {
    Pool& pool = *pool_of(handle);
    const Access access = changed(call, *pool.access, changes, count);
    require(access[pool.device()] == CU_MEM_ACCESS_FLAGS_PROT_READWRITE, CUDA_ERROR_INVALID_DEVICE);
    *pool.access = access;
  });
}

CUresult cuMemPoolGetAccess(CUmemAccess_flags* flags, CUmemoryPool handle,
                            CUmemLocation* location) {
  return api([&](Call& call) {
    require(!is_unknown_device(call, out(location)));
    out(flags) = (*pool_of(handle)->access)[device_at(call, *location)];
  });
}

CUresult cuMemPoolExportToShareableHandle(void* shareable, CUmemoryPool handle,
                                          CUmemAllocationHandleType type,
                                          unsigned long long flags) {
  return api([&](Call&) {
    const auto pool = pool_of(handle);
    require(shareable != nullptr && flags == 0 && pool->file && !pool->is_imported &&
            type == pool->properties.handleTypes);
    *static_cast<int*>(shareable) = pool->file->give_away();
  });
}

CUresult cuMemPoolImportFromShareableHandle(CUmemoryPool* handle, void* shareable,
                                            CUmemAllocationHandleType type,
                                            unsigned long long flags) {
  return api([&](Call&) {
    require(handle != nullptr && flags == 0);
    SharedFile file = SharedFile::open(descriptor_in(shareable, type), Label::kPool);
    const auto pool = new_pool(file.device(), type);
    pool->is_imported = true;
    pool->file = std::move(file);
    *handle = state().pools.add(pool);
  });
}
