// The unified address space: every kind of memory that CUDA knows. Guarded by Driver::mutex.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "server/simulator/device/failure.hpp"
#include "server/simulator/device/limits.hpp"
#include "server/simulator/device/memory/window.hpp"
#include "server/simulator/device/ptx/program.hpp"

namespace rgpu::cpu {

struct Context;
struct Hints;
struct Physical;
struct Pool;
struct Share;

// What each device may do with memory that belongs to no context.
using Access = std::array<CUmemAccess_flags, kMaxDevices>;

// Queued work shares ownership, so that its bytes outlast a free by another thread.
struct Region : ptx::Storage {
  enum Kind {
    kDevice,
    kModuleVariable,
    kGraph,
    kPooled,
    kMapping,  // by cuMemMap
    kOpened,   // by cuIpcOpenMemHandle
    kManaged,
    kManagedVariable,
    kHostAllocated,
    kHostRegistered
  };

  bool is_host() const { return kind >= kHostAllocated; }
  bool is_managed() const { return kind == kManaged || kind == kManagedVariable; }
  // Whether `address` is also a pointer for the host.
  bool host_can_use() const { return kind >= kManaged; }
  bool holds(std::uint64_t start, std::size_t length) const {
    return start - address <= size && length <= size - (start - address);
  }
  std::byte* at(std::uint64_t place) const { return bytes + (place - address); }

  Kind kind = kDevice;
  std::shared_ptr<Context> context;  // null if pooled or a mapping, which have `access` instead
  std::shared_ptr<Access> access;
  CUdevice device = 0;
  std::shared_ptr<void> backing;
  std::size_t charge = 0;  // what it takes of the device's memory
  std::uint64_t id = 0;
  unsigned flags = 0;
  bool sync_memops = false;
  bool is_backed = true;    // a graph's: from its upload or launch until a trim finds it freed
  bool is_leaving = false;  // freed by the program, in a stream that has not got there yet

  // If set, a free calls this, under the lock, and does not release the region.
  std::function<void()> on_free;

  std::shared_ptr<Hints> hints;
  std::shared_ptr<Physical> physical;
  std::shared_ptr<Pool> pool;
  std::shared_ptr<Share> share;  // once another process can open it, or if it came from one
};

class Memory {
 public:
  // Returns false, with errno set, if the addresses cannot be reserved.
  bool reserve(int devices);

  std::shared_ptr<Region> allocate(const std::shared_ptr<Context>& context, Region::Kind kind,
                                   std::size_t size);
  // Gives a region an address. One that has no backing yet gets that too, and is charged for it.
  std::shared_ptr<Region> allocate(Region region);
  std::shared_ptr<Region> register_host(const std::shared_ptr<Context>& context, void* start,
                                        std::size_t size);
  // Enters a region that has its address, in place of any that starts there.
  std::shared_ptr<Region> add(Region region);
  void release(std::uint64_t address);
  void release_all_of(const Context& context);

  // The allocation or the mapping around an address, or null.
  std::shared_ptr<Region> allocation_at(std::uint64_t address) const;
  // The same for a copy or a fill, to which adjacent mappings with access rights are one region.
  std::shared_ptr<Region> find(std::uint64_t address) const;
  // The same for a kernel of this context: null if it may not touch the address.
  std::shared_ptr<Region> reach(const Context& context, std::uint64_t address) const;
  // Whether the range is clear of memory that no device may write.
  bool is_writable(std::uint64_t address, std::size_t size) const;
  // The regions that overlap a range, in order.
  std::vector<std::shared_ptr<Region>> within(std::uint64_t address, std::size_t size) const;

  bool is_device_address(std::uint64_t address) const { return has_device_addresses(address, 1); }
  // Where cuMemAddressReserve takes its own, which may be far larger than a device.
  Window& reservations();

  std::size_t free_bytes(CUdevice device) const { return kDeviceBytes - used_[device]; }
  void charge(CUdevice device, std::size_t size);
  void refund(CUdevice device, std::size_t size);

 private:
  bool has_device_addresses(std::uint64_t address, std::size_t size) const;

  Window window_;
  Window pools_;  // and graphs' memory
  Window managed_;
  Window reservations_;
  std::map<std::uint64_t, std::shared_ptr<Region>> regions_;
  std::array<std::size_t, kMaxDevices> used_{};
  std::uint64_t last_id_ = 0;
};

// What a kernel of this context may do with the region.
CUmemAccess_flags rights(const Context& context, const Region& region);

}  // namespace rgpu::cpu
