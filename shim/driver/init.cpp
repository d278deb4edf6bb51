// The calls that start the driver, or may come before that.

#include "client/call/entry.hpp"
#include "generated/shim_calls.hpp"

namespace rgpu::shim {

CUresult by_hand::cuInit(unsigned int Flags) {
  return Flags == 0 ? initialize() : CUDA_ERROR_INVALID_VALUE;
}

CUresult by_hand::cuDriverGetVersion(int* driverVersion) {
  return driverVersion != nullptr ? find_driver_version(*driverVersion) : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace rgpu::shim
