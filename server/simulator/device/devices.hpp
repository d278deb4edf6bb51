// Which devices a process sees, and what they say about themselves.
#pragma once

#include "proto/api/driver/driver_api.hpp"

namespace rgpu::cpu {

// A device's number in the machine, whatever CUDA_VISIBLE_DEVICES makes its ordinal.
int board_of(CUdevice device);
// The opposite, or CU_DEVICE_INVALID for a device that this process does not see.
CUdevice device_on(int board);

inline int bus_of(CUdevice device) { return board_of(device) + 1; }

int attribute_of(CUdevice device, CUdevice_attribute attribute);

}  // namespace rgpu::cpu
