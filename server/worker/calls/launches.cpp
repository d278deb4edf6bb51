// Kernels and host functions.

#include "server/worker/request.hpp"

namespace rgpu::worker {

// The client has packed the parameters as the kernel reads them, which is what `extra` takes.
CUresult by_hand::rgpuLaunch(Request& request, CUfunction function, rgpuLaunchShape shape,
                             CUstream stream, rgpuBytes parameters) {
  Buffer& aligned = request.lane().outputs;
  aligned.append(bytes_at(parameters.data, parameters.size));
  std::array<void*, 5> extra{CU_LAUNCH_PARAM_BUFFER_POINTER, aligned.data(),
                             CU_LAUNCH_PARAM_BUFFER_SIZE, &parameters.size, CU_LAUNCH_PARAM_END};
  return request.driver().cuLaunchKernel(function, shape.grid[0], shape.grid[1], shape.grid[2],
                                         shape.block[0], shape.block[1], shape.block[2],
                                         shape.shared_bytes, stream, nullptr,
                                         aligned.empty() ? nullptr : extra.data());
}

CUresult by_hand::rgpuHostCall(Request& request, CUstream stream, rgpuTicket ticket,
                               rgpuHostCallKind kind) {
  return request.worker().host_calls.enqueue(request.driver(), stream, ticket, kind, {});
}

}  // namespace rgpu::worker
