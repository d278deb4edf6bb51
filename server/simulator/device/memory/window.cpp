#include "server/simulator/device/memory/window.hpp"

#include <sys/mman.h>

#include <algorithm>

#include "proto/wire/low_addresses.hpp"
#include "server/simulator/device/failure.hpp"

namespace rgpu::cpu {
namespace {

constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

}  // namespace

bool Window::reserve(std::uintptr_t hint, std::size_t size) {
  constexpr std::uintptr_t kStep = std::uintptr_t{16} << 30;
  auto map_at = [size](std::uintptr_t place, int flags) {
    return mmap(reinterpret_cast<void*>(place), size, PROT_NONE, kAnonymous | flags, -1, 0);
  };
  void* start = MAP_FAILED;
  for (std::uintptr_t place = hint; place != 0 && place < kLowMiddle && start == MAP_FAILED;
       place += kStep)
    start = map_at(place, MAP_FIXED_NOREPLACE);
  if (start == MAP_FAILED) start = map_at(hint, 0);
  if (start == MAP_FAILED) return false;
  start_ = reinterpret_cast<std::uintptr_t>(start);
  size_ = size;
  gaps_[start_] = size_;
  return true;
}

std::uint64_t Window::take(std::size_t size, std::size_t alignment, std::uint64_t wanted) {
  const std::lock_guard lock(mutex_);
  std::uint64_t address = wanted;
  auto holds_it = [&](const auto& gap) {
    return address - gap.first <= gap.second && size <= gap.second - (address - gap.first);
  };
  auto gap = wanted != 0 && wanted % alignment == 0
                 ? std::find_if(gaps_.begin(), gaps_.end(), holds_it)
                 : gaps_.end();
  if (gap == gaps_.end()) {
    gap = std::find_if(gaps_.begin(), gaps_.end(), [&](const auto& candidate) {
      address = (candidate.first + alignment - 1) / alignment * alignment;
      return holds_it(candidate);
    });
  }
  require(gap != gaps_.end(), CUDA_ERROR_OUT_OF_MEMORY);
  const auto [first, length] = *gap;
  gaps_.erase(gap);
  if (address > first) gaps_[first] = address - first;
  if (address + size < first + length) gaps_[address + size] = first + length - (address + size);
  return address;
}

void Window::give_back(std::uint64_t address, std::size_t size) {
  const std::lock_guard lock(mutex_);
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

bool replace_pages(void* start, std::size_t size, int protection) {
  return mmap(start, size, protection, kAnonymous | MAP_FIXED, -1, 0) != MAP_FAILED;
}

std::shared_ptr<void> map_pages(std::size_t size, int flags, int file) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                     flags | (file < 0 ? MAP_ANONYMOUS | MAP_NORESERVE : 0), file, 0);
  require(pages != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
  return {pages, [size](void* start) { munmap(start, size); }};
}

}  // namespace rgpu::cpu
