// The allocations that a process knows of, by address.
#pragma once

#include <cstdint>
#include <map>

#include "proto/handle_kind.hpp"
#include "proto/link/lender.hpp"

namespace rgpu::client {

enum class Memory : std::uint8_t {
  kDevice,
  kGlobal,      // a module's variable: device memory, inside an allocation that we do not know
  kPinned,      // mapped by us
  kRegistered,  // the program's own
};

struct Range {
  std::uint64_t base = 0;
  std::uint64_t size = 0;
  Memory memory{};
  Name context = 0;
  Name owner = 0;
  unsigned flags = 0;
  std::shared_ptr<Region> region{};  // host memory that is lent to the worker
  int mapped = 0;                    // whether the worker has mapped that region

  bool on_host() const { return memory == Memory::kPinned || memory == Memory::kRegistered; }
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

  // Visits and erases the ranges that end with this context or module.
  template <class Visit>
  void erase_owned_by(Name name, Visit visit) {
    std::erase_if(by_base_, [&](const auto& entry) {
      const bool owned = entry.second.context == name || entry.second.owner == name;
      if (owned) visit(entry.second);
      return owned;
    });
  }

 private:
  std::map<std::uint64_t, Range> by_base_;
};

}  // namespace rgpu::client
