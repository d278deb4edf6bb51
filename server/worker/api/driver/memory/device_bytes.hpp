// The device's side of a copy whose bytes cross the link.
#pragma once

#include <span>

#include "proto/api/driver/tables/arrays.h"
#include "server/worker/driver.hpp"

namespace rgpu::worker {

struct DeviceBytes {
  DeviceBytes(CUdeviceptr address) : start(address) {}
  // The rows must have been through checked_rows().
  explicit DeviceBytes(const rgpuRows& box) : rows(&box), start(box.offset) {}

  DeviceBytes operator+(std::size_t offset) const {
    DeviceBytes later = *this;
    later.start += offset;
    return later;
  }

  // Each starts an asynchronous copy of pinned memory.
  CUresult write(const Driver& driver, std::span<const std::byte> from, CUstream stream) const {
    if (rows != nullptr) return copy_rows(driver, from, true, stream);
    return driver.cuMemcpyHtoDAsync_v2(start, from.data(), from.size(), stream);
  }
  CUresult read(const Driver& driver, std::span<std::byte> to, CUstream stream) const {
    if (rows != nullptr) return copy_rows(driver, to, false, stream);
    return driver.cuMemcpyDtoHAsync_v2(to.data(), start, to.size(), stream);
  }

  const rgpuRows* rows = nullptr;
  CUdeviceptr start;  // an address, or how many of the rows' bytes come before

 private:
  CUresult copy_rows(const Driver& driver, std::span<const std::byte> host, bool writes,
                     CUstream stream) const;
};

}  // namespace rgpu::worker
