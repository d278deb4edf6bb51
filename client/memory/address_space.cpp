#include "client/memory/address_space.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <memory>

#include "proto/wire/low_addresses.hpp"

namespace rgpu::client {
namespace {

// By system call, because sanitizers intercept mmap and move or refuse such addresses. Kernels
// before 4.17 take MAP_FIXED_NOREPLACE as a hint.
bool reserve(std::uint64_t address, std::uint64_t size) {
  const long got =
      syscall(SYS_mmap, address, size, PROT_NONE,
              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);
  if (got == static_cast<long>(address)) return true;
  if (got != -1) syscall(SYS_munmap, got, size);
  return false;
}

// Whether the range lies inside one inaccessible mapping. ThreadSanitizer fences off all the
// addresses that it has no use for in this way, which serves as well as our own reservation.
bool is_fenced_off(std::uint64_t address, std::uint64_t size) {
  const std::unique_ptr<FILE, int (*)(FILE*)> maps(std::fopen("/proc/self/maps", "re"),
                                                   std::fclose);
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  char readable = 0;
  while (maps && std::fscanf(maps.get(), "%" SCNx64 "-%" SCNx64 " %c%*[^\n]", &start, &end,
                             &readable) == 3) {
    if (start <= address && address + size <= end) return readable == '-';
  }
  return false;
}

}  // namespace

bool AddressSpace::take(std::uint64_t start, std::uint64_t end) {
  const bool is_ours = reserve(start, end - start);
  if (!is_ours && !is_fenced_off(start, end - start)) return false;
  ranges_.try_emplace(start, Range{end, is_ours});
  return true;
}

void AddressSpace::reserve_window(std::uint64_t base, std::uint64_t size) {
  if (size != 0) take(base, base + size);
}

std::uint64_t AddressSpace::reserve_low_addresses() {
  for (std::uint64_t start = kLowStart; start <= kLatestLowStart; start *= 2) {
    if (!take(start, kLowMiddle)) continue;
    take(kLowMiddle, kLowEnd);
    return start;
  }
  return 0;
}

bool AddressSpace::claim(std::uint64_t address, std::uint64_t size) {
  std::uint64_t next = address / kGranule * kGranule;
  const std::uint64_t end = (address + size + kGranule - 1) / kGranule * kGranule;
  while (next < end) {
    const auto above = ranges_.upper_bound(next);
    if (above != ranges_.begin() && next < std::prev(above)->second.end) {
      next = std::prev(above)->second.end;
    } else {
      const std::uint64_t gap_end = above == ranges_.end() ? end : std::min(end, above->first);
      if (!reserve(next, gap_end - next)) return false;
      ranges_.try_emplace(next, Range{gap_end, true});
      next = gap_end;
    }
  }
  return true;
}

bool AddressSpace::is_device(std::uint64_t address) const {
  const auto above = ranges_.upper_bound(address);
  return above != ranges_.begin() && address < std::prev(above)->second.end;
}

void AddressSpace::release() {
  for (const auto& [start, range] : ranges_) {
    if (range.is_ours) syscall(SYS_munmap, start, range.end - start);
  }
}

}  // namespace rgpu::client
