// Memory that belongs to a context: plain, pitched and managed blocks, arrays, and IPC mappings.

#include <map>
#include <mutex>
#include <set>

#include "proto/api/driver/array_format.hpp"
#include "server/worker/share/ipc_imports.hpp"
#include "server/worker/share/meter.hpp"

namespace rgpu::worker::meter {
namespace {

// The driver aligns blocks and rows to the unit, and gives whole pages to a block of over half a
// page. What it adds beyond that is measured.
constexpr std::uint64_t kUnit = 512;
constexpr std::uint64_t kDevicePage = 2 << 20;

struct Block {
  Site site{};
  Charge charge{};
  std::uint64_t opens = 1;
  std::set<std::shared_ptr<const void>> held{};
};

// Arrays are known by their handles, which could equal a device address.
using BlockKey = std::pair<bool, std::uint64_t>;
BlockKey key_of(CUdeviceptr address) { return {false, address}; }
BlockKey key_of(const void* array) { return {true, reinterpret_cast<std::uintptr_t>(array)}; }

std::mutex blocks_mutex;
std::map<BlockKey, Block> blocks;

// These two stop at the largest number.
std::uint64_t times(std::uint64_t a, std::uint64_t b) {
  std::uint64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}
std::uint64_t rounded(std::uint64_t bytes, std::uint64_t unit) {
  return times(bytes / unit + (bytes % unit != 0 ? 1 : 0), unit);
}

std::uint64_t rounded(std::uint64_t bytes) {
  return rounded(bytes, bytes > kDevicePage / 2 ? kDevicePage : kUnit);
}

// `allocate` may correct the size. More than the whole device is left for the driver to refuse,
// with the error that it thinks right.
template <class Handle, class Allocate>
CUresult count(Handle* made, std::uint64_t size, Account (*account)(std::uint32_t),
               Allocate allocate) {
  Block block{current_site()};
  if (block.site.device == nullptr || made == nullptr) return allocate(size);
  block.charge = Charge(account(block.site.device->index));
  const bool is_possible = account == soft_account || size <= block.site.device->bytes;
  if (is_possible && !make_room(block.charge, rounded(size))) return CUDA_ERROR_OUT_OF_MEMORY;
  if (const CUresult result = allocate(size)) return result;
  block.charge.force(rounded(size));
  const std::lock_guard lock(blocks_mutex);
  if (size != 0) blocks.insert_or_assign(key_of(*made), std::move(block));
  return CUDA_SUCCESS;
}

// Taken out first, as another thread may be given the address as soon as it is free.
template <class Free>
CUresult uncount(BlockKey key, Free free) {
  std::unique_lock lock(blocks_mutex);
  auto block = blocks.extract(key);
  lock.unlock();
  const CUresult result = free();
  if (block.empty() || (result == CUDA_SUCCESS && --block.mapped().opens == 0)) return result;
  lock.lock();
  blocks.insert(std::move(block));
  return result;
}

std::uint64_t array_bytes(CUDA_ARRAY3D_DESCRIPTOR array, unsigned levels) {
  if ((array.Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING)) != 0) return 0;
  const bool has_layers = (array.Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP)) != 0;
  std::uint64_t bytes = 0;
  for (unsigned level = 0; level < std::max(levels, 1U); ++level) {
    const CUextent3D extent = array_extent(array);
    bytes += std::min(UINT64_MAX - bytes, times(times(extent.width, extent.height), extent.depth));
    if (std::max({array.Width, array.Height, has_layers ? 0 : array.Depth}) <= 1) break;
    array.Width = std::max<std::size_t>(array.Width / 2, 1);
    array.Height /= 2;
    if (!has_layers) array.Depth /= 2;
  }
  return bytes;
}

void count_arrays(Driver& table) {
  table.cuArrayCreate_v2 = [](CUarray* made, const CUDA_ARRAY_DESCRIPTOR* flat) {
    const CUDA_ARRAY_DESCRIPTOR array = flat != nullptr ? *flat : CUDA_ARRAY_DESCRIPTOR{};
    return count(made,
                 array_bytes({array.Width, array.Height, 0, array.Format, array.NumChannels, 0}, 1),
                 firm_account, [&](std::uint64_t&) { return real().cuArrayCreate_v2(made, flat); });
  };
  table.cuArray3DCreate_v2 = [](CUarray* made, const CUDA_ARRAY3D_DESCRIPTOR* array) {
    return count(made, array != nullptr ? array_bytes(*array, 1) : 0, firm_account,
                 [&](std::uint64_t&) { return real().cuArray3DCreate_v2(made, array); });
  };
  table.cuMipmappedArrayCreate = [](CUmipmappedArray* made, const CUDA_ARRAY3D_DESCRIPTOR* array,
                                    unsigned levels) {
    return count(
        made, array != nullptr ? array_bytes(*array, levels) : 0, firm_account,
        [&](std::uint64_t&) { return real().cuMipmappedArrayCreate(made, array, levels); });
  };
  table.cuArrayDestroy = [](CUarray array) {
    return uncount(key_of(array), [&] { return real().cuArrayDestroy(array); });
  };
  table.cuMipmappedArrayDestroy = [](CUmipmappedArray array) {
    return uncount(key_of(array), [&] { return real().cuMipmappedArrayDestroy(array); });
  };
}

CUresult allocate_pitched(CUdeviceptr* made, std::size_t* pitch, std::size_t width,
                          std::size_t height, unsigned element) {
  return count(made, times(rounded(width, kUnit), height), firm_account, [&](std::uint64_t& size) {
    const CUresult result = real().cuMemAllocPitch_v2(made, pitch, width, height, element);
    if (result == CUDA_SUCCESS && pitch != nullptr) size = times(*pitch, height);
    return result;
  });
}

// A driver may give a new handle each time, and each costs a descriptor.
CUresult give_handle(CUipcMemHandle* handle, CUdeviceptr address) {
  constexpr std::size_t kMostHandles = 16;
  if (const CUresult result = real().cuIpcGetMemHandle(handle, address)) return result;
  real().cuPointerGetAttribute(&address, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, address);
  const std::lock_guard lock(blocks_mutex);
  const auto found = blocks.find(key_of(address));
  if (handle != nullptr && found != blocks.end() && found->second.charge.bytes() != 0 &&
      found->second.held.size() < kMostHandles) {
    found->second.held.insert(announce_export(*handle));
  }
  return CUDA_SUCCESS;
}

CUresult open_handle(CUdeviceptr* opened, CUipcMemHandle handle, unsigned flags) {
  if (const CUresult result = real().cuIpcOpenMemHandle_v2(opened, handle, flags)) return result;
  if (opened == nullptr || count_borrowed(*opened, &handle)) return CUDA_SUCCESS;
  real().cuIpcCloseMemHandle(*opened);
  return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult free_address(CUdeviceptr address, const std::function<CUresult()>& free) {
  return uncount(key_of(address), [&] { return free_in_pool(address, free); });
}

}  // namespace

bool count_borrowed(CUdeviceptr address, const CUipcMemHandle* handle) {
  std::unique_lock lock(blocks_mutex);
  if (const auto open = blocks.find(key_of(address)); open != blocks.end()) {
    ++open->second.opens;
    return true;
  }
  lock.unlock();
  std::size_t size = 0;
  CUmemLocation location{CU_MEM_LOCATION_TYPE_DEVICE, {}};
  real().cuPointerGetAttribute(&size, CU_POINTER_ATTRIBUTE_RANGE_SIZE, address);
  real().cuPointerGetAttribute(&location.id, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address);
  const auto borrowed = borrow(account_at(location, true), rounded(size), handle);
  if (!borrowed) return false;
  Block block{.site = current_site(), .held = {borrowed}};
  lock.lock();
  blocks.insert_or_assign(key_of(address), std::move(block));
  return true;
}

void hold_with_array(const void* array, std::shared_ptr<const Charge> held) {
  const Site site = current_site();
  const std::lock_guard lock(blocks_mutex);
  blocks.try_emplace(key_of(array), Block{site}).first->second.held.insert(std::move(held));
}

void forget_blocks(const Site& site) {
  const std::lock_guard lock(blocks_mutex);
  std::erase_if(blocks, [&](const auto& entry) { return entry.second.site == site; });
}

void count_blocks(Driver& table) {
  table.cuMemAlloc_v2 = [](CUdeviceptr* made, std::size_t size) {
    return count(made, size, firm_account,
                 [&](std::uint64_t&) { return real().cuMemAlloc_v2(made, size); });
  };
  table.cuMemAllocManaged = [](CUdeviceptr* made, std::size_t size, unsigned flags) {
    return count(made, size, soft_account,
                 [&](std::uint64_t&) { return real().cuMemAllocManaged(made, size, flags); });
  };
  table.cuMemAllocPitch_v2 = allocate_pitched;
  table.cuMemFree_v2 = [](CUdeviceptr address) {
    return free_address(address, [&] { return real().cuMemFree_v2(address); });
  };
  table.cuMemFreeAsync = [](CUdeviceptr address, CUstream stream) {
    return free_address(address, [&] { return real().cuMemFreeAsync(address, stream); });
  };
  table.cuIpcGetMemHandle = give_handle;
  table.cuIpcOpenMemHandle_v2 = open_handle;
  table.cuIpcCloseMemHandle = [](CUdeviceptr address) {
    return uncount(key_of(address), [&] { return real().cuIpcCloseMemHandle(address); });
  };
  count_arrays(table);
}

}  // namespace rgpu::worker::meter
