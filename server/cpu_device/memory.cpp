#include "server/cpu_device/memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>

#include "proto/mapping.hpp"
#include "proto/say.hpp"
#include "proto/text.hpp"
#include "server/cpu_device/driver.hpp"
#include "server/cpu_device/usage.hpp"

namespace rgpu::cpu {
namespace {

#ifdef __SANITIZE_THREAD__
// ThreadSanitizer leaves programs so few addresses that two processes would pick the same ones.
constexpr std::uintptr_t kWindowHint = 0x40'0000'0000;
constexpr std::uintptr_t kWideWindowHint = 0x60'0000'0000;
constexpr std::size_t kWideWindowBytes = std::size_t{64} << 30;
#else
constexpr std::uintptr_t kWindowHint = 0;
constexpr std::uintptr_t kWideWindowHint = 0;
constexpr std::size_t kWideWindowBytes = std::size_t{256} << 30;
#endif

// An unused unit follows each allocation, so that running off its end faults.
std::size_t span(std::size_t size) {
  return ptx::round_up(size, kAllocationUnit) + kAllocationUnit;
}

bool is_mapped(std::uint64_t address, std::size_t size) {
  return msync(reinterpret_cast<void*>(page_floor(address)), size + address % kPageBytes,
               MS_ASYNC) == 0;
}

// Pages at a device address. That address is not used again while queued work still holds them.
std::shared_ptr<void> managed_pages(Window& window, std::size_t size) {
  require(size < window.size(), CUDA_ERROR_OUT_OF_MEMORY);
  const std::size_t length = page_ceiling(size);
  auto give_back = [&window, length](void* start) {
    replace_pages(start, length, PROT_NONE);
    window.give_back(reinterpret_cast<std::uintptr_t>(start), length + kPageBytes);
  };
  std::shared_ptr<void> pages(reinterpret_cast<void*>(window.take(length + kPageBytes, kPageBytes)),
                              give_back);
  require(replace_pages(pages.get(), length, PROT_READ | PROT_WRITE), CUDA_ERROR_OUT_OF_MEMORY);
  return pages;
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

Window& Memory::wide_window() {
  if (wide_window_.size() == 0 && !wide_window_.reserve(kWideWindowHint, kWideWindowBytes)) {
    say(text("the CPU device cannot reserve addresses for managed and virtual memory (",
             errno_text(errno), "); raise `ulimit -v`"));
    throw Failure{CUDA_ERROR_OUT_OF_MEMORY};
  }
  return wide_window_;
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
  if (!region.backing) {
    if (!region.host_can_use()) {
      require(region.size <= free_bytes(region.device), CUDA_ERROR_OUT_OF_MEMORY);
      region.charge = ptx::round_up(region.size, kAllocationUnit);
    }
    // Whole pages even for a few bytes, so that they can be shared with another process later.
    region.backing = region.is_managed() ? managed_pages(wide_window(), region.size)
                                         : map_pages(region.size, MAP_PRIVATE);
  }
  region.bytes = static_cast<std::byte*>(region.backing.get());
  region.address = region.host_can_use() ? reinterpret_cast<std::uintptr_t>(region.bytes)
                                         : window_.take(span(region.size), kAllocationUnit);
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
  require(region.address + size > region.address && !window_.overlaps(region.address, size) &&
          !wide_window_.overlaps(region.address, size) && is_mapped(region.address, size));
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
  if (window_.overlaps(address, 1)) window_.give_back(address, span(region.size));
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
