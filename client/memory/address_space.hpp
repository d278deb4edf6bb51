// Device addresses are the server's own, so the client keeps its own mappings off them. That is
// also how a pointer is known to be a device pointer.
#pragma once

#include <cstdint>
#include <map>

namespace rgpu::client {

class AddressSpace {
 public:
  // Reserves the range where the worker expects its addresses. If that fails, as it does under an
  // address-space limit, each allocation is claimed by itself.
  void reserve_window(std::uint64_t base, std::uint64_t size);

  // Reserves the driver's low addresses, above any that this process uses, such as for the heap of
  // a program that is not position-independent. Returns where that is, or 0 if it fails.
  std::uint64_t reserve_low_addresses();

  // False if this process already uses part of the range.
  bool claim(std::uint64_t address, std::uint64_t size);

  bool is_device(std::uint64_t address) const;

  // In a forked child, whose next worker will have other addresses.
  void release();

 private:
  static constexpr std::uint64_t kGranule = 64 << 10;

  // Also true if another part of this process has fenced the range off.
  bool take(std::uint64_t start, std::uint64_t end);

  struct Range {
    std::uint64_t end;
    bool is_ours;
  };
  std::map<std::uint64_t, Range> ranges_;  // by start, disjoint
};

}  // namespace rgpu::client
