#include "server/simulator/device/memory/residency.hpp"

#include <sys/mman.h>

#include "proto/base/fd.hpp"
#include "proto/base/mapping.hpp"
#include "proto/base/say.hpp"
#include "proto/wire/handle_kind.hpp"
#include "server/simulator/device/quirks.hpp"

namespace rgpu::cpu {
namespace {

struct Views {
  std::mutex mutex;
  std::map<void*, std::size_t> of_host;
  unsigned kernels = 0;  // that are running
};

Views& views() {
  static auto* const instance = new Views;
  return *instance;
}

bool has_two_views() { return has(Quirk::kMigrations) || has(Quirk::kNoConcurrentAccess); }

// Those that are in the host's page table, which a touch puts there, with some neighbours.
std::size_t pages_on_host(const void* start, std::size_t length) {
  const Fd table(open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC));
  std::vector<std::uint64_t> entries(length / kPageBytes);
  const auto place = static_cast<off_t>(address_of(start) / kPageBytes * sizeof(std::uint64_t));
  if (pread(table.get(), entries.data(), std::span(entries).size_bytes(), place) < 0) return 0;
  return std::ranges::count_if(entries, [](std::uint64_t entry) { return entry >> 63 != 0; });
}

void protect_all(int protection) {
  if (!has(Quirk::kNoConcurrentAccess)) return;
  for (const auto& [start, length] : views().of_host) mprotect(start, length, protection);
}

}  // namespace

// The address is not used again while queued work still holds the pages.
void place_managed(Region& region, Window& window) {
  require(region.size < window.size(), CUDA_ERROR_OUT_OF_MEMORY);
  const std::size_t length = page_ceiling(region.size);
  const auto on_device = has_two_views() ? map_pages(length, MAP_SHARED) : nullptr;
  region.address = window.take(length + kPageBytes, kPageBytes);
  void* start = reinterpret_cast<void*>(region.address);
  region.backing = std::shared_ptr<void>(start, [&window, length, on_device](void* pages) {
    const std::lock_guard lock(views().mutex);
    views().of_host.erase(pages);
    replace_pages(pages, length, PROT_NONE);
    window.give_back(address_of(pages), length + kPageBytes);
  });
  region.bytes = static_cast<std::byte*>(on_device ? on_device.get() : start);
  if (!on_device)
    return require(replace_pages(start, length, PROT_READ | PROT_WRITE), CUDA_ERROR_OUT_OF_MEMORY);
  // With an old size of 0, mremap makes a second view of shared pages.
  require(mremap(region.bytes, 0, length, MREMAP_MAYMOVE | MREMAP_FIXED, start) != MAP_FAILED,
          CUDA_ERROR_OUT_OF_MEMORY);
  const std::lock_guard lock(views().mutex);
  views().of_host[start] = length;
}

ManagedOnDevice::ManagedOnDevice() {
  if (!has_two_views()) return;
  const std::lock_guard lock(views().mutex);
  ++views().kernels;
  protect_all(PROT_NONE);
  if (!has(Quirk::kMigrations)) return;
  std::size_t pages = 0;
  for (const auto& [start, length] : views().of_host) {
    pages += pages_on_host(start, length);
    madvise(start, length, MADV_DONTNEED);
  }
  if (pages != 0)
    say(text("the CPU device took ", pages, " pages of managed memory from the host"));
}

ManagedOnDevice::~ManagedOnDevice() {
  if (!has_two_views()) return;
  const std::lock_guard lock(views().mutex);
  if (--views().kernels == 0) protect_all(PROT_READ | PROT_WRITE);
}

}  // namespace rgpu::cpu
