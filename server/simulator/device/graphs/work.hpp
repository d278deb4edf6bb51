// The work of a graph's node, made from its parameters. Each function checks them as the call that
// submits such work to a stream does. The work may run any number of times, without the lock.
// Making it releases the lock only on the way to a failure.
#pragma once

#include <string>

#include "server/simulator/device/call.hpp"

namespace rgpu::cpu {

using Work = std::function<void()>;

struct KernelWork {
  Work work;
  std::string name;
  std::vector<std::byte> parameters;
  std::vector<std::size_t> offsets;  // of each parameter
};

// Launches `request.func`, or `request.kern` if that is null. Ignores `request.ctx`.
KernelWork kernel_work(Call& call, const std::shared_ptr<Context>& context,
                       const CUDA_KERNEL_NODE_PARAMS_v3& request, bool is_cooperative = false);

// Reads and writes host memory when it runs, pageable memory too.
Work copy_work(Call& call, const CUDA_MEMCPY3D& copy);

Work fill_work(Call& call, const CUDA_MEMSET_NODE_PARAMS_v2& fill);

}  // namespace rgpu::cpu
