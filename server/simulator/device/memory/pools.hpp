// The pools of the stream-ordered allocator.
#pragma once

#include <algorithm>

#include "server/simulator/device/memory/sharing.hpp"

namespace rgpu::cpu {

struct Pool {
  // A figure and its high-water mark.
  struct Gauge {
    void set(std::uint64_t value) {
      now = value;
      high = std::max(high, value);
    }

    std::uint64_t now = 0;
    std::uint64_t high = 0;
  };

  CUdevice device() const { return properties.location.id; }
  // Gives back what it holds beyond its allocations, but for `kept` bytes in all.
  void trim(std::uint64_t kept);

  CUmemPoolProps properties{};
  std::shared_ptr<Access> access = std::make_shared<Access>();
  std::array<int, 3> reuse{1, 1, 1};
  std::uint64_t release_threshold = 0;
  Gauge used;
  Gauge reserved;
  std::uint64_t occupied = 0;  // by allocations, the leaving ones included
  std::map<CUdeviceptr, std::shared_ptr<Stream>> leaving;

  bool is_default = false;
  bool is_imported = false;
  std::optional<SharedFile> file;  // if other processes can import it
};

std::shared_ptr<Pool> pool_of(CUmemoryPool handle);
std::shared_ptr<Pool> current_pool(Call& call, CUdevice device);

// cuMemFree of a pool's allocation, which waits for nothing.
void free_pooled(Call& call, Region& region);

}  // namespace rgpu::cpu
