// The start of a client process, and the end of one of its threads.

#include <sys/mman.h>

#include "generated/worker_calls.hpp"

namespace rgpu::worker {
namespace {

// Beyond the last attribute of any driver so far. The snapshot holds errors as well as values.
constexpr int kAttributes = 256;

// rgpud starts a worker so that its mappings lie far below those of an ordinary process. They grow
// up or down from here, depending on how it did that.
rgpuWindow find_window() {
  constexpr cuuint64_t kReach = cuuint64_t{2} << 40;
  constexpr cuuint64_t kOrdinary = cuuint64_t{0x50} << 40;
  void* page = mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return {};
  munmap(page, 1);
  const cuuint64_t here = name_of(page) >> 30 << 30;
  return here > kReach && here + kReach < kOrdinary ? rgpuWindow{here - kReach, 2 * kReach}
                                                    : rgpuWindow{};
}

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
