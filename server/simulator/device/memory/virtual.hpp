// Virtual memory management: reserved addresses, and memory that has none until it is mapped.
#pragma once

#include "server/simulator/device/memory/sharing.hpp"

namespace rgpu::cpu {

// It always ends under the driver's lock.
struct Physical {
  ~Physical() { driver().memory.refund(properties.location.id, charge); }

  CUmemAllocationProp properties{};
  std::size_t size = 0;
  std::size_t charge = 0;
  unsigned references = 0;  // through its handle
  std::shared_ptr<void> pages;
  std::optional<SharedFile> file;
};

std::shared_ptr<Physical> physical_of(CUmemGenericAllocationHandle handle);

// The start and the size of the reservation around an address, or zeros.
std::pair<CUdeviceptr, std::size_t> reservation_around(CUdeviceptr address);

}  // namespace rgpu::cpu
