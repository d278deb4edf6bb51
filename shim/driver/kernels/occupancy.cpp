// The occupancy calls that take a function of the program's, or a launch's attributes.

#include "generated/kernels/shim_calls.hpp"
#include "shim/driver/kernels/attributes.hpp"

namespace rgpu::shim {
namespace {

CUresult ask_of_clusters(Call& call, int* out, bool wants_size, CUfunction function,
                         const CUlaunchConfig* config) {
  if (config == nullptr) return CUDA_ERROR_INVALID_VALUE;
  std::vector<rgpuLaunchAttribute> attributes;
  if (const CUresult result = encode_attributes(call, *config, attributes)) return result;
  return remote::rgpuClusterOccupancy(call, out, wants_size, function, shape_of(*config),
                                      config->hStream, attributes.data(), attributes.size());
}

}  // namespace

// The driver tries each whole number of warps up to the largest block, and that block itself.
CUresult by_hand::cuOccupancyMaxPotentialBlockSizeWithFlags(
    Call& call, int* minGridSize, int* blockSize, CUfunction func,
    CUoccupancyB2DSize blockSizeToDynamicSMemSize, size_t dynamicSMemSize, int blockSizeLimit,
    unsigned int flags) {
  constexpr int kWarp = 32;
  std::vector<cuuint64_t> sizes;
  if (blockSizeToDynamicSMemSize != nullptr) {
    int largest = 1024;
    if (call.session().find<Function>(func) != nullptr)
      remote::cuFuncGetAttribute(call, &largest, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, func);
    if (blockSizeLimit > 0) largest = std::min(largest, blockSizeLimit);
    const Unlocked unlocked(call.lock());
    for (int threads = 0; threads < largest; threads += kWarp) {
      sizes.push_back(blockSizeToDynamicSMemSize(std::min(threads + kWarp, largest)));
    }
  }
  return remote::rgpuSuggestBlock(call, minGridSize, blockSize, func, sizes.data(), sizes.size(),
                                  dynamicSMemSize, blockSizeLimit, flags);
}

CUresult by_hand::cuOccupancyMaxPotentialBlockSize(Call& call, int* minGridSize, int* blockSize,
                                                   CUfunction func,
                                                   CUoccupancyB2DSize blockSizeToDynamicSMemSize,
                                                   size_t dynamicSMemSize, int blockSizeLimit) {
  return cuOccupancyMaxPotentialBlockSizeWithFlags(call, minGridSize, blockSize, func,
                                                   blockSizeToDynamicSMemSize, dynamicSMemSize,
                                                   blockSizeLimit, CU_OCCUPANCY_DEFAULT);
}

CUresult by_hand::cuOccupancyMaxActiveClusters(Call& call, int* numClusters, CUfunction func,
                                               const CUlaunchConfig* config) {
  return ask_of_clusters(call, numClusters, false, func, config);
}

CUresult by_hand::cuOccupancyMaxPotentialClusterSize(Call& call, int* clusterSize, CUfunction func,
                                                     const CUlaunchConfig* config) {
  return ask_of_clusters(call, clusterSize, true, func, config);
}

}  // namespace rgpu::shim
