// The start of a client process, and the end of one of its threads.

#include "generated/worker_calls.hpp"
#include "server/worker/memory/address_window.hpp"

namespace rgpu::worker {
namespace {

// Beyond the last attribute of any driver so far. The snapshot holds errors as well as values.
constexpr int kAttributes = 256;

}  // namespace

CUresult by_hand::rgpuOpen(Request& request, rgpuWindow* window, int* devices,
                           rgpuBytes* attributes) {
  const Driver& driver = request.driver();
  required(window) = find_window();
  if (const CUresult result = driver.cuInit(0)) return result;
  if (const CUresult result = driver.cuDeviceGetCount(&required(devices))) return result;
  Buffer& snapshot = request.lane().outputs;
  for (int device = 0; device < *devices; ++device) {
    for (int index = 0; index < kAttributes; ++index) {
      rgpuAttribute attribute{};
      attribute.result = driver.cuDeviceGetAttribute(
          &attribute.value, static_cast<CUdevice_attribute>(index), device);
      snapshot.put(attribute);
    }
  }
  *attributes = {snapshot.data(), snapshot.size()};
  return CUDA_SUCCESS;
}

CUresult by_hand::rgpuCloseLane(Request& request) {
  request.lane().closed = true;
  return CUDA_SUCCESS;
}

}  // namespace rgpu::worker
