#include "server/simulator/device/memory/virtual.hpp"

#include <sys/mman.h>

#include <algorithm>

#include "proto/base/mapping.hpp"
#include "server/simulator/device/devices.hpp"
#include "server/simulator/device/memory/places.hpp"

using namespace rgpu;
using namespace rgpu::cpu;

namespace {

struct VirtualState {
  std::map<CUdeviceptr, std::size_t> reservations;
  std::map<CUmemGenericAllocationHandle, std::shared_ptr<Physical>> held;
  // The bytes of a mapping lie as far into this as its address lies into the wide window.
  Window shadow;
};

VirtualState& virtual_state() {
  static auto* const instance = new VirtualState;
  return *instance;
}

CUmemGenericAllocationHandle hold(const std::shared_ptr<Physical>& physical) {
  const auto handle = reinterpret_cast<std::uintptr_t>(physical.get());
  virtual_state().held[handle] = physical;
  ++physical->references;
  return handle;
}

CUdevice check(Call& call, const CUmemAllocationProp* properties) {
  require(properties != nullptr && properties->type == CU_MEM_ALLOCATION_TYPE_PINNED &&
          properties->win32HandleMetaData == nullptr);
  check_handle_types(properties->requestedHandleTypes);
  return device_at(call, properties->location);
}

std::shared_ptr<Region> mapping_at(Call& call, CUdeviceptr address) {
  auto region = call.driver.memory.allocation_at(address);
  require(region && region->kind == Region::kMapping);
  return region;
}

// The mappings that make up the range exactly.
std::vector<std::shared_ptr<Region>> mappings_of(Call& call, CUdeviceptr address,
                                                 std::size_t size) {
  auto mappings = call.driver.memory.within(address, size);
  CUdeviceptr next = address;
  for (const auto& mapping : mappings) {
    require(mapping->kind == Region::kMapping && mapping->address == next);
    next += mapping->size;
  }
  require(size != 0 && next - address == size);
  return mappings;
}

}  // namespace

std::shared_ptr<Physical> cpu::physical_of(CUmemGenericAllocationHandle handle) {
  const auto found = virtual_state().held.find(handle);
  require(found != virtual_state().held.end());
  return found->second;
}

std::pair<CUdeviceptr, std::size_t> cpu::reservation_around(CUdeviceptr address) {
  const auto above = virtual_state().reservations.upper_bound(address);
  if (above == virtual_state().reservations.begin()) return {};
  const auto& [start, size] = *std::prev(above);
  return address - start < size ? std::pair(start, size) : std::pair<CUdeviceptr, std::size_t>();
}

CUresult cuMemAddressReserve(CUdeviceptr* address, std::size_t size, std::size_t alignment,
                             CUdeviceptr wanted, unsigned long long flags) {
  return api([&](Call& call) {
    require(address != nullptr && size != 0 && (size | wanted) % kPageBytes == 0 &&
            (alignment & (alignment - 1)) == 0 && flags == 0);
    Window& window = call.driver.memory.reservations();
    require(alignment <= window.size(), CUDA_ERROR_OUT_OF_MEMORY);
    require(virtual_state().shadow.size() != 0 || virtual_state().shadow.reserve(0, window.size()),
            CUDA_ERROR_OUT_OF_MEMORY);
    *address = window.take(size, std::max(alignment, kMappingUnit), wanted);
    virtual_state().reservations[*address] = size;
  });
}

CUresult cuMemAddressFree(CUdeviceptr address, std::size_t size) {
  return api([&](Call& call) {
    require(size != 0 && reservation_around(address) == std::pair(address, size) &&
            call.driver.memory.within(address, size).empty());
    virtual_state().reservations.erase(address);
    call.driver.memory.reservations().give_back(address, size);
  });
}

CUresult cuMemGetAllocationGranularity(std::size_t* granularity,
                                       const CUmemAllocationProp* properties,
                                       CUmemAllocationGranularity_flags option) {
  return api([&](Call& call) {
    check(call, properties);
    require(static_cast<unsigned>(option) <= CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
    out(granularity) = kMappingUnit;
  });
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, std::size_t size,
                     const CUmemAllocationProp* properties, unsigned long long flags) {
  return api([&](Call& call) {
    const CUdevice device = check(call, properties);
    require(handle != nullptr && size != 0 && size % kMappingUnit == 0 && flags == 0);
    const auto physical = std::make_shared<Physical>();
    physical->properties = *properties;
    // Compression is a hint, and the properties tell whether it was followed.
    physical->properties.allocFlags.compressionType = CU_MEM_ALLOCATION_COMP_NONE;
    call.driver.memory.charge(device, size);
    physical->size = physical->charge = size;
    if (properties->requestedHandleTypes != CU_MEM_HANDLE_TYPE_NONE) {
      physical->file = SharedFile::create({Label::kPhysical, size, 0, board_of(device)});
    }
    physical->pages = physical->file ? physical->file->map() : map_pages(size, MAP_SHARED);
    *handle = hold(physical);
  });
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return api([&](Call&) {
    if (--physical_of(handle)->references == 0) virtual_state().held.erase(handle);
  });
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* handle, void* address) {
  return api([&](Call& call) {
    require(handle != nullptr);
    *handle = hold(mapping_at(call, reinterpret_cast<std::uintptr_t>(address))->physical);
  });
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp* properties,
                                                CUmemGenericAllocationHandle handle) {
  return api([&](Call&) { out(properties) = physical_of(handle)->properties; });
}

CUresult cuMemMap(CUdeviceptr address, std::size_t size, std::size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags) {
  return api([&](Call& call) {
    Memory& memory = call.driver.memory;
    const auto [start, reserved] = reservation_around(address);
    Region region;
    region.physical = physical_of(handle);
    require(size != 0 && (address | size | offset) % kMappingUnit == 0 && flags == 0 &&
            size <= region.physical->size && reserved != 0 && size <= start + reserved - address &&
            memory.within(address, size).empty());
    require(offset == 0, CUDA_ERROR_NOT_SUPPORTED);
    region.kind = Region::kMapping;
    region.device = region.physical->properties.location.id;
    region.access = std::make_shared<Access>();
    region.address = address;
    region.size = size;
    region.bytes = reinterpret_cast<std::byte*>(virtual_state().shadow.start() +
                                                (address - memory.reservations().start()));
    // With an old size of 0, mremap makes a second view of shared pages.
    require(mremap(region.physical->pages.get(), 0, size, MREMAP_MAYMOVE | MREMAP_FIXED,
                   region.bytes) != MAP_FAILED,
            CUDA_ERROR_OUT_OF_MEMORY);
    memory.add(std::move(region));
  });
}

CUresult cuMemUnmap(CUdeviceptr address, std::size_t size) {
  return api([&](Call& call) {
    mappings_of(call, address, size);
    const auto& stack = Call::thread().context_stack;
    if (!stack.empty()) call.wait(work_of(*stack.back()));
    for (const auto& mapping : mappings_of(call, address, size)) {
      // The place stays writable for work of other contexts that is still queued.
      replace_pages(mapping->bytes, mapping->size, PROT_READ | PROT_WRITE);
      call.driver.memory.release(mapping->address);
    }
  });
}

CUresult cuMemSetAccess(CUdeviceptr address, std::size_t size, const CUmemAccessDesc* changes,
                        std::size_t count) {
  return api([&](Call& call) {
    for (const auto& mapping : mappings_of(call, address, size)) {
      *mapping->access = changed(call, *mapping->access, changes, count);
    }
  });
}

CUresult cuMemGetAccess(unsigned long long* flags, const CUmemLocation* location,
                        CUdeviceptr address) {
  return api([&](Call& call) {
    out(flags) = (*mapping_at(call, address)->access)[device_at(call, out(location))];
  });
}

CUresult cuMemExportToShareableHandle(void* shareable, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long flags) {
  return api([&](Call&) {
    const auto physical = physical_of(handle);
    require(shareable != nullptr && flags == 0 && physical->file &&
            type == physical->properties.requestedHandleTypes);
    *static_cast<int*>(shareable) = physical->file->give_away();
  });
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* shareable,
                                        CUmemAllocationHandleType type) {
  return api([&](Call&) {
    require(handle != nullptr);
    const auto physical = std::make_shared<Physical>();
    const SharedFile& file =
        physical->file.emplace(SharedFile::open(descriptor_in(shareable, type), Label::kPhysical));
    physical->properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    physical->properties.requestedHandleTypes = type;
    physical->properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, file.device()};
    physical->size = file.label.size;
    physical->pages = file.map();
    *handle = hold(physical);
  });
}
