// Ownership of mapped memory.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

#include "proto/base/fd.hpp"

namespace rgpu {

inline constexpr std::size_t kPageBytes = 4096;

constexpr std::uint64_t page_floor(std::uint64_t value) { return value & ~(kPageBytes - 1); }
constexpr std::uint64_t page_ceiling(std::uint64_t value) {
  return page_floor(value + kPageBytes - 1);
}

// Whether all of it has pages, whatever may be done with them.
inline bool is_mapped(std::span<const std::byte> memory) {
  const auto address = reinterpret_cast<std::uintptr_t>(memory.data());
  return msync(reinterpret_cast<void*>(page_floor(address)), address % kPageBytes + memory.size(),
               MS_ASYNC) == 0 ||
         errno != ENOMEM;
}

// Readable and writable. Empty, with errno set, if it could not be made.
class Mapping {
 public:
  Mapping() = default;
  Mapping(Mapping&& other) noexcept : bytes_(other.release()) {}
  Mapping& operator=(Mapping other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping() {
    if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
  }

  static Mapping anonymous(std::size_t size) { return {size, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0}; }
  // At `place` if that is given and free.
  static Mapping shared(int file, std::uint64_t offset, std::size_t size, std::uint64_t place = 0) {
    return {size, MAP_SHARED, file, offset, place};
  }
  // All of a file. This one is not writable.
  static Mapping of_file(const char* path) {
    const Fd file(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    const off_t size = file ? lseek(file.get(), 0, SEEK_END) : 0;
    return size > 0 ? Mapping(size, MAP_PRIVATE, file.get(), 0, 0, PROT_READ) : Mapping();
  }

  explicit operator bool() const { return !bytes_.empty(); }
  std::span<std::byte> bytes() const { return bytes_; }
  std::string_view text() const { return {reinterpret_cast<const char*>(data()), size()}; }
  std::byte* data() const { return bytes_.data(); }
  std::size_t size() const { return bytes_.size(); }

  void advise(int advice) const { madvise(bytes_.data(), bytes_.size(), advice); }

  // Leaves the memory mapped.
  std::span<std::byte> release() { return std::exchange(bytes_, {}); }

 private:
  Mapping(std::size_t size, int flags, int file, std::uint64_t offset, std::uint64_t place = 0,
          int protection = PROT_READ | PROT_WRITE) {
    void* memory = mmap(reinterpret_cast<void*>(place), size, protection, flags, file,
                        static_cast<off_t>(offset));
    if (memory != MAP_FAILED) bytes_ = {static_cast<std::byte*>(memory), size};
  }

  std::span<std::byte> bytes_;
};

}  // namespace rgpu
