#include "server/simulator/device/memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>

#include "proto/base/mapping.hpp"
#include "proto/base/say.hpp"
#include "proto/base/text.hpp"
#include "proto/wire/low_addresses.hpp"
#include "server/simulator/device/driver.hpp"
#include "server/simulator/device/memory/residency.hpp"
#include "server/simulator/device/quirks.hpp"
#include "server/simulator/device/usage.hpp"

namespace rgpu::cpu {
namespace {

#ifdef __SANITIZE_THREAD__
// ThreadSanitizer leaves programs so few addresses that two processes would pick the same ones.
constexpr std::uintptr_t kWindowHint = 0x40'0000'0000;
constexpr std::uintptr_t kManagedHint = 0x60'0000'0000;
constexpr std::size_t kManagedBytes = std::size_t{64} << 30;
constexpr std::uintptr_t kReservationsHint = 0x70'0000'0000;
constexpr std::size_t kReservationsBytes = std::size_t{48} << 30;
#else
constexpr std::uintptr_t kWindowHint = 0;
constexpr std::uintptr_t kManagedHint = 0;
constexpr std::size_t kManagedBytes = std::size_t{256} << 30;
constexpr std::uintptr_t kReservationsHint = kLowMiddle;
constexpr std::size_t kReservationsBytes = std::size_t{5} << 40;
#endif

// Where NVIDIA's driver has its first pool.
constexpr std::uintptr_t kPoolsHint = 0x3'0200'0000;

// Each is reserved at its first use.
Window& reserved(Window& window, std::uintptr_t hint, std::size_t size) {
  if (window.size() != 0 || window.reserve(hint, size)) return window;
  say(text("the CPU device cannot reserve addresses for pools, managed and virtual memory (",
           errno_text(errno), "); raise `ulimit -v`"));
  throw Failure{CUDA_ERROR_OUT_OF_MEMORY};
}

// An unused unit follows each allocation, so that running off its end faults.
std::size_t span(std::size_t size) {
  return ptx::round_up(size, kAllocationUnit) + kAllocationUnit;
}

bool is_mapped(std::uint64_t address, std::size_t size) {
  return msync(reinterpret_cast<void*>(page_floor(address)), size + address % kPageBytes,
               MS_ASYNC) == 0;
}

bool anyone_may(const Region& region, CUmemAccess_flags wanted) {
  return std::any_of(region.access->begin(), region.access->end(),
                     [wanted](CUmemAccess_flags flags) { return (flags & wanted) == wanted; });
}

bool is_usable_mapping(const Region& region) {
  return region.kind == Region::kMapping && anyone_may(region, CU_MEM_ACCESS_FLAGS_PROT_READ);
}

}  // namespace

CUmemAccess_flags rights(const Context& context, const Region& region) {
  if (region.access) return (*region.access)[context.device];
  const Context& home = context.home();
  const bool allowed = region.host_can_use() || region.context.get() == &home ||
                       home.peers.contains(region.context->id);
  return allowed ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE : CU_MEM_ACCESS_FLAGS_PROT_NONE;
}

// Twice the memory leaves room for the gaps between allocations.
bool Memory::reserve(int devices) {
  return window_.reserve(kWindowHint, 2 * kDeviceBytes * devices);
}

Window& Memory::reservations() {
  return reserved(reservations_, kReservationsHint, kReservationsBytes);
}

bool Memory::has_device_addresses(std::uint64_t address, std::size_t size) const {
  return window_.overlaps(address, size) || pools_.overlaps(address, size) ||
         managed_.overlaps(address, size) || reservations_.overlaps(address, size);
}

void Memory::charge(CUdevice device, std::size_t size) {
  require(size <= free_bytes(device), CUDA_ERROR_OUT_OF_MEMORY);
  publish_memory(device, used_[device] += size);
}

void Memory::refund(CUdevice device, std::size_t size) {
  publish_memory(device, used_[device] -= size);
}

std::shared_ptr<Region> Memory::allocate(const std::shared_ptr<Context>& context, Region::Kind kind,
                                         std::size_t size) {
  Region region;
  region.kind = kind;
  region.context = home_of(context);
  region.device = context->device;
  region.size = size;
  return allocate(std::move(region));
}

std::shared_ptr<Region> Memory::allocate(Region region) {
  if (region.is_managed()) {
    place_managed(region, reserved(managed_, kManagedHint, kManagedBytes));
    return add(std::move(region));
  }
  if (!region.backing) {
    if (!region.host_can_use()) {
      require(region.size <= free_bytes(region.device), CUDA_ERROR_OUT_OF_MEMORY);
      const bool takes_pages = has(Quirk::kOverheads) && region.size > kMappingUnit / 2;
      region.charge = ptx::round_up(region.size, takes_pages ? kMappingUnit : kAllocationUnit);
    }
    // Whole pages even for a few bytes, so that they can be shared with another process later.
    region.backing = map_pages(region.size, MAP_PRIVATE);
  }
  region.bytes = static_cast<std::byte*>(region.backing.get());
  const bool is_low = region.kind == Region::kPooled || region.kind == Region::kGraph;
  Window& window = is_low ? reserved(pools_, kPoolsHint, window_.size()) : window_;
  region.address = region.host_can_use() ? reinterpret_cast<std::uintptr_t>(region.bytes)
                                         : window.take(span(region.size), kAllocationUnit);
  charge(region.device, region.charge);
  return add(std::move(region));
}

std::shared_ptr<Region> Memory::register_host(const std::shared_ptr<Context>& context, void* start,
                                              std::size_t size) {
  Region region;
  region.kind = Region::kHostRegistered;
  region.context = home_of(context);
  region.device = context->device;
  region.address = reinterpret_cast<std::uintptr_t>(start);
  region.size = size;
  region.bytes = static_cast<std::byte*>(start);
  require(region.address + size > region.address && !has_device_addresses(region.address, size) &&
          is_mapped(region.address, size));
  if (const auto others = within(region.address, size); !others.empty()) {
    throw Failure{others.back()->kind == Region::kHostRegistered
                      ? CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED
                      : CUDA_ERROR_INVALID_VALUE};
  }
  return add(std::move(region));
}

std::shared_ptr<Region> Memory::add(Region region) {
  region.id = ++last_id_;
  auto added = std::make_shared<Region>(std::move(region));
  return regions_[added->address] = added;
}

void Memory::release(std::uint64_t address) {
  const auto entry = regions_.extract(address);
  if (entry.empty()) return;
  Region& region = *entry.mapped();
  refund(region.device, region.charge);
  // Queued work drops its regions without the lock, and needs only their bytes.
  region.physical.reset();
  region.pool.reset();
  region.share.reset();
  for (Window* window : {&window_, &pools_}) {
    if (window->overlaps(address, 1)) window->give_back(address, span(region.size));
  }
}

void Memory::release_all_of(const Context& context) {
  for (auto next = regions_.begin(); next != regions_.end();) {
    const auto entry = next++;
    if (entry->second->context.get() == &context) release(entry->first);
  }
}

std::shared_ptr<Region> Memory::allocation_at(std::uint64_t address) const {
  const auto above = regions_.upper_bound(address);
  if (above == regions_.begin()) return nullptr;
  const auto& region = std::prev(above)->second;
  return region->holds(address, 1) ? region : nullptr;
}

// Mappings at adjacent addresses also have adjacent bytes.
std::shared_ptr<Region> Memory::find(std::uint64_t address) const {
  auto region = allocation_at(address);
  if (!region || region->kind != Region::kMapping) return region;
  if (!is_usable_mapping(*region)) return nullptr;
  auto run = std::make_shared<Region>(*region);
  run->physical.reset();
  for (auto next = std::next(regions_.find(region->address));
       next != regions_.end() && next->first == run->address + run->size &&
       is_usable_mapping(*next->second);
       ++next) {
    run->size += next->second->size;
  }
  return run;
}

std::shared_ptr<Region> Memory::reach(const Context& context, std::uint64_t address) const {
  auto region = allocation_at(address);
  return region && rights(context, *region) != CU_MEM_ACCESS_FLAGS_PROT_NONE ? region : nullptr;
}

bool Memory::is_writable(std::uint64_t address, std::size_t size) const {
  const auto regions = within(address, size);
  return std::all_of(regions.begin(), regions.end(), [](const auto& region) {
    return !region->access || anyone_may(*region, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  });
}

std::vector<std::shared_ptr<Region>> Memory::within(std::uint64_t address, std::size_t size) const {
  std::vector<std::shared_ptr<Region>> found;
  if (auto first = allocation_at(address)) found.push_back(std::move(first));
  for (auto next = regions_.upper_bound(address);
       next != regions_.end() && next->first - address < size; ++next) {
    found.push_back(next->second);
  }
  return found;
}

}  // namespace rgpu::cpu
