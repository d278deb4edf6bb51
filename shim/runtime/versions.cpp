// Versions, and the driver's entry points by version.

#include <algorithm>
#include <climits>

#include "by_hand.hpp"

namespace rgpu::runtime {

// Without a driver the answer is 0, and not an error.
Result by_hand::cudaDriverGetVersion(int* driverVersion) {
  if (cuDriverGetVersion(&given(driverVersion)) != CUDA_SUCCESS) *driverVersion = 0;
  return cudaSuccess;
}

Result by_hand::cudaRuntimeGetVersion(int* runtimeVersion) {
  given(runtimeVersion) = kVersion;
  return cudaSuccess;
}

Result by_hand::cudaGetDriverEntryPointByVersion(const char* symbol, void** funcPtr,
                                                 unsigned cudaVersion, unsigned long long flags,
                                                 cudaDriverEntryPointQueryResult* driverStatus,
                                                 Order order) {
  require(cudaVersion <= INT_MAX);
  if (flags == cudaEnableDefault && order.stream != nullptr) {
    flags = cudaEnablePerThreadDefaultStream;
  }
  return cuGetProcAddress_v2(symbol, funcPtr, static_cast<int>(cudaVersion), flags,
                             reinterpret_cast<CUdriverProcAddressQueryResult*>(driverStatus));
}

// The driver may be an older minor release than the runtime, and rejects a version above its own.
Result by_hand::cudaGetDriverEntryPoint(const char* symbol, void** funcPtr,
                                        unsigned long long flags,
                                        cudaDriverEntryPointQueryResult* driverStatus,
                                        Order order) {
  int driver = 0;
  check(cuDriverGetVersion(&driver));
  return by_hand::cudaGetDriverEntryPointByVersion(symbol, funcPtr, std::min(driver, kVersion),
                                                   flags, driverStatus, order);
}

}  // namespace rgpu::runtime
