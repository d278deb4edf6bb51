#include "client/address_space.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <memory>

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

void AddressSpace::reserve_window(std::uint64_t base, std::uint64_t size) {
  if (size == 0) return;
  window_is_ours_ = reserve(base, size);
  if (window_is_ours_ || is_fenced_off(base, size)) {
    window_base_ = base;
    window_size_ = size;
  }
}

bool AddressSpace::claim(std::uint64_t address, std::uint64_t size) {
  std::uint64_t next = address / kGranule * kGranule;
  const std::uint64_t end = (address + size + kGranule - 1) / kGranule * kGranule;
  while (next < end) {
    const auto above = claims_.upper_bound(next);
    if (next - window_base_ < window_size_) {
      next = window_base_ + window_size_;
    } else if (above != claims_.begin() && next < std::prev(above)->second) {
      next = std::prev(above)->second;
    } else {
      std::uint64_t gap_end = above == claims_.end() ? end : std::min(end, above->first);
      if (next < window_base_) gap_end = std::min(gap_end, window_base_);
      if (!reserve(next, gap_end - next)) return false;
      claims_[next] = gap_end;
      next = gap_end;
    }
  }
  return true;
}

bool AddressSpace::is_device(std::uint64_t address) const {
  if (address - window_base_ < window_size_) return true;
  const auto above = claims_.upper_bound(address);
  return above != claims_.begin() && address < std::prev(above)->second;
}

void AddressSpace::release() {
  if (window_is_ours_) syscall(SYS_munmap, window_base_, window_size_);
  for (const auto& [start, end] : claims_) syscall(SYS_munmap, start, end - start);
}

}  // namespace rgpu::client
