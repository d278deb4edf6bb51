// Moves the bytes of a copy between the host and the device. Host memory is read or written at the
// moment that the driver's copy would ("API synchronization behavior" in the driver API reference),
// and only the copied bytes travel.
#pragma once

#include "client/memory/device_bytes.hpp"
#include "client/memory/rows.hpp"

namespace rgpu::client {

enum class Returns { kWhenDone, kAtOnce };

struct Transfer {
  Rows host;
  DeviceBytes device;
  CUstream stream;
  Returns returns;
  bool in_stream_order;  // the host memory may be used after the call, as pinned memory is
};

// A copy that travels in pieces must not start unless all of it will be accepted.
CUresult check_device_range(Call& call, CUdeviceptr address, std::size_t size);
CUresult check_host_range(const Call& call, const void* pointer, std::size_t size, bool& pinned);

CUresult upload(Call& call, const Transfer& transfer);
CUresult download(Call& call, const Transfer& transfer);

}  // namespace rgpu::client
