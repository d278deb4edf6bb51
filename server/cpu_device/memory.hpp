// The unified address space: device allocations and pinned host memory. Guarded by Driver::mutex.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "server/cpu_device/failure.hpp"
#include "server/cpu_device/ptx/program.hpp"

namespace rgpu::cpu {

struct Context;

// Queued work shares ownership, so that its bytes outlast a free by another thread.
struct Region : ptx::Storage {
  enum Kind { kDevice, kModuleVariable, kHostAllocated, kHostRegistered };

  bool is_host() const { return kind >= kHostAllocated; }
  bool holds(std::uint64_t start, std::size_t length) const {
    return start - address <= size && length <= size - (start - address);
  }
  std::byte* at(std::uint64_t place) const { return bytes + (place - address); }

  Kind kind = kDevice;
  std::shared_ptr<Context> context;
  std::shared_ptr<void> backing;
  std::uint64_t id = 0;
  unsigned flags = 0;
  bool sync_memops = false;
};

class Memory {
 public:
  // Returns false, with errno set, if the addresses cannot be reserved.
  bool reserve(int devices);

  std::shared_ptr<Region> allocate(const std::shared_ptr<Context>& context, Region::Kind kind,
                                   std::size_t size);
  std::shared_ptr<Region> register_host(const std::shared_ptr<Context>& context, void* start,
                                        std::size_t size);
  void release(std::uint64_t address);
  void release_all_of(const Context& context);

  // The region around an address, or null.
  std::shared_ptr<Region> find(std::uint64_t address) const;
  bool is_device_address(std::uint64_t address) const { return address - start_ < size_; }
  std::size_t free_bytes(CUdevice device) const;

 private:
  std::uint64_t take_addresses(std::size_t size);
  void return_addresses(std::uint64_t address, std::size_t size);
  std::shared_ptr<Region> add(Region region);

  std::uint64_t start_ = 0;
  std::size_t size_ = 0;
  std::map<std::uint64_t, std::size_t> gaps_;
  std::map<std::uint64_t, std::shared_ptr<Region>> regions_;
  std::vector<std::size_t> used_;
  std::uint64_t last_id_ = 0;
};

}  // namespace rgpu::cpu
