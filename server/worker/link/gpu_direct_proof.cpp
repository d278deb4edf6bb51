#include "server/worker/link/gpu_direct_proof.hpp"

#include <numeric>

#include "proto/api/driver/errors.hpp"
#include "proto/base/random.hpp"
#include "proto/base/text.hpp"
#include "proto/link/verbs/loopback.hpp"

namespace rgpu::worker {

CUresult flush_card_writes(const Driver& driver) {
  return driver.cuFlushGPUDirectRDMAWrites(CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX,
                                           CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER);
}

std::string test_gpu_direct(const Driver& driver, verbs::Device& card, const verbs::Path& path,
                            ibv_sge memory, bool needs_flush) try {
  const auto succeed = [](CUresult result) {
    if (result != CUDA_SUCCESS) throw std::runtime_error(error_name(result));
  };
  const std::size_t size = memory.length;
  const verbs::Buffers host = card.make_buffers(size);
  verbs::Loopback loopback(card.shared_from_this(), path);
  std::vector<std::uint32_t> pattern(size / sizeof(std::uint32_t));

  std::iota(pattern.begin(), pattern.end(), random_value<std::uint32_t>());
  succeed(driver.cuMemcpyHtoD_v2(memory.addr, pattern.data(), size));
  succeed(driver.cuStreamSynchronize(nullptr));
  loopback.copy(memory, host.entry(0, size));
  if (std::memcmp(host.memory.data(), pattern.data(), size) != 0)
    return "the card read wrong bytes from the GPU";

  for (std::uint32_t& word : pattern) word = ~word;
  std::memcpy(host.memory.data(), pattern.data(), size);
  loopback.copy(host.entry(0, size), memory);
  if (needs_flush) succeed(flush_card_writes(driver));
  succeed(driver.cuMemcpyDtoH_v2(pattern.data(), memory.addr, size));
  if (std::memcmp(host.memory.data(), pattern.data(), size) != 0)
    return "the card's writes did not reach the GPU";
  return {};
} catch (const std::runtime_error& error) {
  return error.what();
}

}  // namespace rgpu::worker
