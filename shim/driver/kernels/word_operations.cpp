#include "shim/driver/kernels/word_operations.hpp"

#include "client/memory/coherence.hpp"
#include "generated/kernels/shim_calls.hpp"

namespace rgpu::shim {
namespace {

// The word may be written after any host function so far, or by the host itself. If another process
// writes it, no call of this one tells when.
template <class Send>
CUresult wait_for_word(Call& call, CUstream stream, Send send) {
  if (const StreamView view = call.stream(stream)) {
    view.add_work(call.host_work().last_ticket());
    call.hold(view, Holds::Cause::kWait);
  }
  if (const CUresult result = send()) return result;
  return call.session().shares_memory ? publish_in_order(call, stream) : CUDA_SUCCESS;
}

}  // namespace

CUresult expose_operations(Call& call, const CUstreamBatchMemOpParams* operations, unsigned count) {
  constexpr unsigned kMostOperations = 255;  // cuStreamBatchMemOp in cuda.h
  if (count > kMostOperations || (count != 0 && operations == nullptr))
    return CUDA_ERROR_INVALID_VALUE;
  for (const CUstreamBatchMemOpParams& each : std::span(operations, count)) {
    if (each.operation == CU_STREAM_MEM_OP_BARRIER ||
        each.operation == CU_STREAM_MEM_OP_FLUSH_REMOTE_WRITES)
      continue;
    if (const CUresult result = expose_flag(call, each.waitValue.address)) return result;
  }
  return CUDA_SUCCESS;
}

CUresult by_hand::cuStreamWaitValue32_v2(Call& call, CUstream stream, CUdeviceptr addr,
                                         cuuint32_t value, unsigned int flags) {
  if (const CUresult result = expose_flag(call, addr)) return result;
  return wait_for_word(call, stream, [&] {
    return remote::cuStreamWaitValue32_v2(call, stream, addr, value, flags);
  });
}

CUresult by_hand::cuStreamWaitValue64_v2(Call& call, CUstream stream, CUdeviceptr addr,
                                         cuuint64_t value, unsigned int flags) {
  if (const CUresult result = expose_flag(call, addr)) return result;
  return wait_for_word(call, stream, [&] {
    return remote::cuStreamWaitValue64_v2(call, stream, addr, value, flags);
  });
}

CUresult by_hand::cuStreamBatchMemOp_v2(Call& call, CUstream stream, unsigned int count,
                                        CUstreamBatchMemOpParams* paramArray, unsigned int flags) {
  if (const CUresult result = expose_operations(call, paramArray, count)) return result;
  if (const CUresult result = publish(call, stream)) return result;
  return wait_for_word(call, stream, [&] {
    return remote::cuStreamBatchMemOp_v2(call, stream, count, paramArray, flags);
  });
}

}  // namespace rgpu::shim
