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

  // False if this process already uses part of the range.
  bool claim(std::uint64_t address, std::uint64_t size);

  bool is_device(std::uint64_t address) const;

  // In a forked child, whose next worker will have other addresses.
  void release();

 private:
  static constexpr std::uint64_t kGranule = 64 << 10;

  std::uint64_t window_base_ = 0;
  std::uint64_t window_size_ = 0;
  bool window_is_ours_ = false;
  std::map<std::uint64_t, std::uint64_t> claims_;  // start to end, disjoint
};

}  // namespace rgpu::client
