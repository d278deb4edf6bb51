// The allocations that a process knows of, by address.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "proto/link/registrar.hpp"
#include "proto/wire/handle_kind.hpp"

namespace rgpu::client {

struct Mirror;

enum class Memory : std::uint8_t {
  kDevice,
  kGlobal,      // a module's variable: device memory, inside an allocation that we do not know
  kPinned,      // mapped by us
  kRegistered,  // the program's own
  kManaged,     // device memory that the host uses at the same address
  kAlias,       // where the device finds registered memory, if that is another address
  kPooled,      // of no context
  kMapping,     // of no context either; its owner is the allocation that it maps
  kOpened,      // another process's
};

struct Range {
  std::uint64_t base = 0;
  std::uint64_t size = 0;
  Memory memory{};
  HandleId context = 0;
  HandleId owner = 0;
  unsigned flags = 0;
  std::shared_ptr<Region> region{};  // for host memory that the worker reaches directly
  int mapped = 0;                    // whether the worker has mapped that region
  std::shared_ptr<Mirror> mirror{};  // if the device addresses it, and the host too
  bool is_copied = false;            // it has been the host's end of a copy

  std::uint64_t writers = 0;  // if it has no context: a bit for each device that can write it

  CUdevice device = CU_DEVICE_INVALID;  // and the device that it lies on, if that is known
  HandleId pool = 0;                    // that this process has allocated it from

  bool is_writable_by(CUdevice device) const { return (writers & bit_of(device)) != 0; }
  void set_writable(CUdevice device, bool writable) {
    writers = writable ? writers | bit_of(device) : writers & ~bit_of(device);
  }
  static std::uint64_t bit_of(unsigned device) { return device < 64 ? 1ULL << device : 0; }

  std::span<std::byte> bytes() const { return {reinterpret_cast<std::byte*>(base), size}; }
  bool on_host() const { return memory == Memory::kPinned || memory == Memory::kRegistered; }
  bool lies_on_host() const { return on_host() || memory == Memory::kAlias; }
  bool host_can_use() const { return on_host() || memory == Memory::kManaged; }
  bool holds(std::uint64_t address, std::uint64_t bytes) const {
    return address - base < size && bytes <= size - (address - base);
  }
};

class Ranges {
 public:
  void add(const Range& range) { by_base_[range.base] = range; }
  void erase(std::uint64_t base) { by_base_.erase(base); }

  // A range that shares a byte with the given one.
  const Range* find(std::uint64_t address, std::uint64_t size = 1) const {
    const auto above = by_base_.upper_bound(address + (size - 1));
    if (above == by_base_.begin()) return nullptr;
    const Range& range = std::prev(above)->second;
    return range.base + range.size > address ? &range : nullptr;
  }

  // Whether one range holds the bytes, or adjacent mappings do, and each passes the test.
  template <class Test>
  bool hold(std::uint64_t address, std::uint64_t size, Test test) const {
    const Range* range = find(address);
    while (range != nullptr && test(*range)) {
      if (range->holds(address, size)) return true;
      if (range->memory != Memory::kMapping) return false;
      size -= range->base + range->size - address;
      address = range->base + range->size;
      range = find(address);
      if (range != nullptr && range->memory != Memory::kMapping) return false;
    }
    return false;
  }

  // Those that share a byte with the given range, in order.
  std::vector<Range> within(std::uint64_t address, std::uint64_t size) const {
    std::vector<Range> found;
    if (const Range* first = find(address)) found.push_back(*first);
    for (auto next = by_base_.upper_bound(address);
         next != by_base_.end() && next->first - address < size; ++next) {
      found.push_back(next->second);
    }
    return found;
  }

  template <class Visit>
  void for_each(Visit visit) const {
    for (const auto& [base, range] : by_base_) visit(range);
  }

  // Visits and erases the ranges that end with this context or module.
  template <class Visit>
  void erase_owned_by(HandleId id, Visit visit) {
    std::erase_if(by_base_, [&](const auto& entry) {
      const bool owned = entry.second.context == id || entry.second.owner == id;
      if (owned) visit(entry.second);
      return owned;
    });
  }

 private:
  std::map<std::uint64_t, Range> by_base_;
};

}  // namespace rgpu::client
