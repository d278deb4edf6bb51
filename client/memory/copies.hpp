// Linear copies. This finds out where the two ends lie, and checks them. If the worker has both, it
// makes the copy itself. Otherwise transfers.hpp moves the bytes.
#pragma once

#include "client/memory/transfers.hpp"

namespace rgpu::client {

struct Copy {
  std::size_t size;
  CUstream stream;
  Returns returns;
};

CUresult copy_to_device(Call& call, CUdeviceptr destination, const void* host, const Copy& copy);
CUresult copy_to_host(Call& call, void* host, CUdeviceptr source, const Copy& copy);

// It makes the host wait only if that can see the memory.
CUresult copy_on_device(Call& call, CUdeviceptr destination, CUdeviceptr source, const Copy& copy);

// Any of those, or a copy within the host, as the addresses say.
CUresult copy_by_address(Call& call, CUdeviceptr destination, CUdeviceptr source, const Copy& copy);

}  // namespace rgpu::client
