#include "server/cpu_device/memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "server/cpu_device/driver.hpp"

namespace rgpu::cpu {
namespace {

constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

#ifdef __SANITIZE_THREAD__
// ThreadSanitizer leaves programs so few addresses that two processes would pick the same ones.
constexpr std::uintptr_t kReservationHint = 0x40'0000'0000;
#else
constexpr std::uintptr_t kReservationHint = 0;
#endif

std::size_t charge(std::size_t size) { return ptx::round_up(size, kAllocationUnit); }

// An unused unit follows each allocation, so that running off its end faults.
std::size_t span(std::size_t size) { return charge(size) + kAllocationUnit; }

std::shared_ptr<void> zeroed_bytes(std::size_t size, bool whole_pages) {
  if (!whole_pages && size < 64 * 1024) {
    void* bytes = std::calloc(1, size);
    require(bytes != nullptr, CUDA_ERROR_OUT_OF_MEMORY);
    return {bytes, std::free};
  }
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, kAnonymous, -1, 0);
  require(pages != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
  return {pages, [size](void* start) { munmap(start, size); }};
}

bool is_mapped(std::uint64_t address, std::size_t size) {
  const std::uint64_t into_page = address % getpagesize();
  return msync(reinterpret_cast<void*>(address - into_page), size + into_page, MS_ASYNC) == 0;
}

}  // namespace

bool Memory::reserve(int devices) {
  // Twice the memory leaves room for the gaps between allocations.
  const std::size_t size = 2 * kDeviceBytes * devices;
  void* start = mmap(reinterpret_cast<void*>(kReservationHint), size, PROT_NONE, kAnonymous, -1, 0);
  if (start == MAP_FAILED) return false;
  start_ = reinterpret_cast<std::uintptr_t>(start);
  size_ = size;
  gaps_[start_] = size_;
  used_.resize(devices);
  return true;
}

std::shared_ptr<Region> Memory::allocate(const std::shared_ptr<Context>& context, Region::Kind kind,
                                         std::size_t size) {
  Region region;
  region.kind = kind;
  region.context = context;
  region.size = size;
  require(region.is_host() || size <= free_bytes(context->device), CUDA_ERROR_OUT_OF_MEMORY);
  region.backing = zeroed_bytes(size, region.is_host());
  region.bytes = static_cast<std::byte*>(region.backing.get());
  if (region.is_host()) {
    region.address = reinterpret_cast<std::uintptr_t>(region.bytes);
  } else {
    region.address = take_addresses(span(size));
    used_[context->device] += charge(size);
  }
  return add(std::move(region));
}

std::shared_ptr<Region> Memory::register_host(const std::shared_ptr<Context>& context, void* start,
                                              std::size_t size) {
  Region region;
  region.kind = Region::kHostRegistered;
  region.context = context;
  region.address = reinterpret_cast<std::uintptr_t>(start);
  region.size = size;
  region.bytes = static_cast<std::byte*>(start);
  const std::uint64_t end = region.address + size;
  require(end > region.address && (end <= start_ || region.address >= start_ + size_) &&
          is_mapped(region.address, size));
  if (const auto above = regions_.lower_bound(end); above != regions_.begin()) {
    const Region& below = *std::prev(above)->second;
    require(below.address + below.size <= region.address,
            below.kind == Region::kHostRegistered ? CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED
                                                  : CUDA_ERROR_INVALID_VALUE);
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
  if (entry.empty() || entry.mapped()->is_host()) return;
  const Region& region = *entry.mapped();
  used_[region.context->device] -= charge(region.size);
  return_addresses(address, span(region.size));
}

void Memory::release_all_of(const Context& context) {
  for (auto next = regions_.begin(); next != regions_.end();) {
    const auto entry = next++;
    if (entry->second->context.get() == &context) release(entry->first);
  }
}

std::shared_ptr<Region> Memory::find(std::uint64_t address) const {
  const auto above = regions_.upper_bound(address);
  if (above == regions_.begin()) return nullptr;
  const auto& region = std::prev(above)->second;
  return region->holds(address, 1) ? region : nullptr;
}

std::size_t Memory::free_bytes(CUdevice device) const { return kDeviceBytes - used_[device]; }

std::uint64_t Memory::take_addresses(std::size_t size) {
  const auto gap = std::find_if(gaps_.begin(), gaps_.end(),
                                [size](const auto& entry) { return entry.second >= size; });
  require(gap != gaps_.end(), CUDA_ERROR_OUT_OF_MEMORY);
  const auto [address, length] = *gap;
  if (length > size) gaps_[address + size] = length - size;
  gaps_.erase(gap);
  return address;
}

void Memory::return_addresses(std::uint64_t address, std::size_t size) {
  if (const auto after = gaps_.extract(address + size)) size += after.mapped();
  if (auto before = gaps_.lower_bound(address); before != gaps_.begin()) {
    --before;
    if (before->first + before->second == address) {
      before->second += size;
      return;
    }
  }
  gaps_[address] = size;
}

}  // namespace rgpu::cpu
