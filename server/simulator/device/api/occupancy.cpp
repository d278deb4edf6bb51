// How many blocks fit on the device. It has no clusters, so a cluster is always one block.
#include <algorithm>

#include "server/simulator/device/kernels/kernel.hpp"

using namespace rgpu::cpu;

namespace {

constexpr std::size_t kSharedUnit = 128;

int resident_blocks(Call& call, CUfunction handle, const CUlaunchConfig* config) {
  require(config != nullptr && (config->numAttrs == 0 || config->attrs != nullptr));
  const auto kernel = kernel_in(call, handle, call.stream(config->hStream)->context);
  check_block(*kernel->function, {config->blockDimX, config->blockDimY, config->blockDimZ});
  return resident_blocks(*kernel, config->blockDimX * config->blockDimY * config->blockDimZ,
                         config->sharedMemBytes);
}

}  // namespace

int rgpu::cpu::resident_blocks(const Kernel& kernel, unsigned threads, std::size_t shared_bytes) {
  const unsigned most_shared =
      attribute_of(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  if (threads > kernel.function->max_threads || shared_bytes > most_shared) return 0;
  const std::size_t shared =
      shared_bytes + kernel.function->static_shared_bytes + kReservedSharedBytes;
  return static_cast<int>(std::min<std::size_t>(
      {kProcessorBlocks, kProcessorSharedBytes / ptx::round_up(shared, kSharedUnit),
       kProcessorThreads / ptx::round_up(threads, ptx::kWarpSize)}));
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, CUfunction handle,
                                                              int threads, std::size_t shared_bytes,
                                                              unsigned flags) {
  return api([&](Call& call) {
    const auto kernel = kernel_in(call, handle);
    require(threads > 0 && flags <= CU_OCCUPANCY_DISABLE_CACHING_OVERRIDE);
    out(blocks) = resident_blocks(*kernel, threads, shared_bytes);
  });
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction handle, int threads,
                                                     std::size_t shared_bytes) {
  return cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, handle, threads, shared_bytes,
                                                              CU_OCCUPANCY_DEFAULT);
}

// The largest of the block sizes that keep the most threads resident, as in cuda_occupancy.h.
CUresult cuOccupancyMaxPotentialBlockSizeWithFlags(int* grid, int* block, CUfunction handle,
                                                   CUoccupancyB2DSize shared_for,
                                                   std::size_t shared_bytes, int limit,
                                                   unsigned flags) {
  return api([&](Call& call) {
    require(grid != nullptr && block != nullptr && limit >= 0 &&
            flags <= CU_OCCUPANCY_DISABLE_CACHING_OVERRIDE);
    const int most = static_cast<int>(kernel_in(call, handle)->function->max_threads);
    limit = limit == 0 ? most : std::min(limit, most);
    int best_blocks = 0;
    int best_threads = 0;
    for (int warps = (limit + 31) / 32; warps > 0; --warps) {
      const int threads = std::min(warps * 32, limit);
      if (shared_for != nullptr) shared_bytes = call.unlocked([&] { return shared_for(threads); });
      const int blocks = resident_blocks(*kernel_in(call, handle), threads, shared_bytes);
      if (blocks * threads <= best_blocks * best_threads) continue;
      best_blocks = blocks;
      best_threads = threads;
    }
    *grid = best_blocks * kProcessors;
    *block = best_threads;
  });
}

CUresult cuOccupancyMaxPotentialBlockSize(int* grid, int* block, CUfunction handle,
                                          CUoccupancyB2DSize shared_for, std::size_t shared_bytes,
                                          int limit) {
  return cuOccupancyMaxPotentialBlockSizeWithFlags(grid, block, handle, shared_for, shared_bytes,
                                                   limit, CU_OCCUPANCY_DEFAULT);
}

CUresult cuOccupancyAvailableDynamicSMemPerBlock(std::size_t* shared_bytes, CUfunction handle,
                                                 int blocks, int threads) {
  return api([&](Call& call) {
    const auto kernel = kernel_in(call, handle);
    require(blocks > 0 && threads > 0 && blocks <= resident_blocks(*kernel, threads, 0));
    const std::size_t share = kProcessorSharedBytes / blocks / kSharedUnit * kSharedUnit;
    out(shared_bytes) = std::min<std::size_t>(
        share - kReservedSharedBytes - kernel->function->static_shared_bytes,
        attribute_of(*kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES));
  });
}

CUresult cuOccupancyMaxPotentialClusterSize(int* size, CUfunction handle,
                                            const CUlaunchConfig* config) {
  return api([&](Call& call) { out(size) = std::min(resident_blocks(call, handle, config), 1); });
}

CUresult cuOccupancyMaxActiveClusters(int* clusters, CUfunction handle,
                                      const CUlaunchConfig* config) {
  return api([&](Call& call) {
    const int blocks = resident_blocks(call, handle, config);
    bool is_single = true;
    for (unsigned i = 0; i < config->numAttrs; ++i) {
      if (config->attrs[i].id != CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) continue;
      const auto [x, y, z] = config->attrs[i].value.clusterDim;
      is_single = x == 1 && y == 1 && z == 1;
    }
    require(is_single, CUDA_ERROR_INVALID_CLUSTER_SIZE);
    out(clusters) = blocks * kProcessors;
  });
}
