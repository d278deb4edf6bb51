// A stretch of addresses that the host cannot use, given out in pieces.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

namespace rgpu::cpu {

// It has a lock of its own, because queued work may be the last owner of a piece.
class Window {
 public:
  // A hint below 1 TiB that is taken leads to the next free place, as with NVIDIA's driver.
  // Returns false, with errno set, if the addresses cannot be reserved.
  bool reserve(std::uintptr_t hint, std::size_t size);

  std::uint64_t start() const { return start_; }
  std::size_t size() const { return size_; }
  bool overlaps(std::uint64_t address, std::size_t size) const {
    return address - start_ < size_ || (size_ != 0 && start_ - address < size);
  }

  // The piece at `wanted` if that is free, or else the lowest that fits.
  std::uint64_t take(std::size_t size, std::size_t alignment, std::uint64_t wanted = 0);
  void give_back(std::uint64_t address, std::size_t size);

 private:
  std::uint64_t start_ = 0;
  std::size_t size_ = 0;
  std::mutex mutex_;
  std::map<std::uint64_t, std::size_t> gaps_;
};

// Puts untouched private pages at this place. Returns whether it could.
bool replace_pages(void* start, std::size_t size, int protection);

// Readable and writable pages that are unmapped with their last owner.
std::shared_ptr<void> map_pages(std::size_t size, int flags, int file = -1);

}  // namespace rgpu::cpu
