// Copies with rows, arrays or contexts, alone and in batches.

#include "client/memory/coherence.hpp"
#include "generated/arrays/shim_calls.hpp"
#include "generated/shim_calls.hpp"
#include "proto/api/driver/array_format.hpp"
#include "proto/api/driver/copy_batch.hpp"
#include "shim/driver/arrays/plan.hpp"

namespace rgpu::shim {
namespace {

// Without a stream, the copy is the blocking form.
using MaybeStream = std::optional<CUstream>;

template <class Run>
CUresult plan_and_run(Call& call, const StridedCopy& copy, MaybeStream given, Run run) {
  CUstream stream = given.value_or(call.default_stream());
  const CUresult entered = enter_stream(call, stream);
  if (entered != CUDA_SUCCESS || copy.is_empty()) return entered;
  // Such a stream fails the wait as it would the copy.
  if (!given && is_capturing(call, stream)) return by_hand::cuStreamSynchronize(call, stream);
  Plan plan(call, copy, stream);
  if (const CUresult result = plan.examine()) return result;
  return run(plan, given ? Returns::kAtOnce : Returns::kWhenDone);
}

CUresult copy(Call& call, const StridedCopy& copy, MaybeStream stream = {}) {
  return plan_and_run(call, copy, stream,
                      [](Plan& plan, Returns returns) { return plan.run(returns); });
}

template <class Parameters>
CUresult copy_rows(Call& call, const Parameters* rows, MaybeStream stream = {}) {
  return rows != nullptr ? copy(call, strided(*rows), stream) : CUDA_ERROR_INVALID_VALUE;
}

CUresult copy_between(Call& call, const StridedCopy& copy, CUcontext to, CUcontext from,
                      MaybeStream stream) {
  std::array contexts{address_of(to), address_of(from)};
  for (HandleId& id : contexts) {
    if (id == 0) id = call.context_id();
    const auto* context = call.session().find<Context>(id);
    if (context == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
    if (!context->active) return CUDA_ERROR_CONTEXT_IS_DESTROYED;
  }
  return plan_and_run(call, copy, stream, [&](Plan& plan, Returns returns) {
    return plan.run_between(contexts[0], contexts[1], returns);
  });
}

CUresult copy_rows(Call& call, const CUDA_MEMCPY3D_PEER* rows, MaybeStream stream = {}) {
  if (rows == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return copy_between(call, strided(*rows), rows->dstContext, rows->srcContext, stream);
}

// A batch is a run of deferred copies, of which none starts unless all can. It waits once at most.
CUresult copy_batch(Call& call, const Batch& batch, std::size_t* failed, CUstream stream) {
  std::size_t unwanted = 0;
  std::size_t& index = failed != nullptr ? *failed : unwanted;
  index = batch.bad_index;
  if (const CUresult result = enter_stream(call, stream)) return result;
  if (batch.copies.empty() || stream == nullptr || stream == CU_STREAM_LEGACY)
    return CUDA_ERROR_INVALID_VALUE;
  if (is_capturing(call, stream)) return by_hand::cuStreamSynchronize(call, stream);

  std::vector<Plan> plans;
  bool waits = false;
  for (const BatchedCopy& entry : batch.copies) {
    index = plans.size();
    Plan& plan = plans.emplace_back(call, entry.copy, stream);
    if (const CUresult result = plan.examine(true)) return result;
    const bool reads_now = entry.order == CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL;
    waits = waits || plan.writes_pageable() || (reads_now && !plan.reads_host());
    plan.use_host_in_stream_order(!reads_now || plan.writes_host());
  }
  for (index = 0; index < plans.size(); ++index) {
    if (const CUresult result = plans[index].run(Returns::kAtOnce)) return result;
  }
  index = SIZE_MAX;
  return waits ? wait_for_stream(call, stream) : CUDA_SUCCESS;
}

}  // namespace

CUresult by_hand::cuMemcpy2D_v2(Call& call, const CUDA_MEMCPY2D* pCopy) {
  return copy_rows(call, pCopy);
}

CUresult by_hand::cuMemcpy2DUnaligned_v2(Call& call, const CUDA_MEMCPY2D* pCopy) {
  return copy_rows(call, pCopy);
}

CUresult by_hand::cuMemcpy2DAsync_v2(Call& call, const CUDA_MEMCPY2D* pCopy, CUstream hStream) {
  return copy_rows(call, pCopy, hStream);
}

CUresult by_hand::cuMemcpy3D_v2(Call& call, const CUDA_MEMCPY3D* pCopy) {
  return copy_rows(call, pCopy);
}

CUresult by_hand::cuMemcpy3DAsync_v2(Call& call, const CUDA_MEMCPY3D* pCopy, CUstream hStream) {
  return copy_rows(call, pCopy, hStream);
}

CUresult by_hand::cuMemcpy3DPeer(Call& call, const CUDA_MEMCPY3D_PEER* pCopy) {
  return copy_rows(call, pCopy);
}

CUresult by_hand::cuMemcpy3DPeerAsync(Call& call, const CUDA_MEMCPY3D_PEER* pCopy,
                                      CUstream hStream) {
  return copy_rows(call, pCopy, hStream);
}

CUresult by_hand::cuMemcpyPeer(Call& call, CUdeviceptr dstDevice, CUcontext dstContext,
                               CUdeviceptr srcDevice, CUcontext srcContext, size_t ByteCount) {
  return copy_between(call, {device_end(dstDevice), device_end(srcDevice), ByteCount}, dstContext,
                      srcContext, {});
}

CUresult by_hand::cuMemcpyPeerAsync(Call& call, CUdeviceptr dstDevice, CUcontext dstContext,
                                    CUdeviceptr srcDevice, CUcontext srcContext, size_t ByteCount,
                                    CUstream hStream) {
  return copy_between(call, {device_end(dstDevice), device_end(srcDevice), ByteCount}, dstContext,
                      srcContext, hStream);
}

CUresult by_hand::cuMemcpyAtoA_v2(Call& call, CUarray dstArray, size_t dstOffset, CUarray srcArray,
                                  size_t srcOffset, size_t ByteCount) {
  return copy(call, {array_end(dstArray, dstOffset), array_end(srcArray, srcOffset), ByteCount});
}

CUresult by_hand::cuMemcpyAtoD_v2(Call& call, CUdeviceptr dstDevice, CUarray srcArray,
                                  size_t srcOffset, size_t ByteCount) {
  return copy(call, {device_end(dstDevice), array_end(srcArray, srcOffset), ByteCount});
}

CUresult by_hand::cuMemcpyAtoH_v2(Call& call, void* dstHost, CUarray srcArray, size_t srcOffset,
                                  size_t ByteCount) {
  return copy(call, {host_end(dstHost), array_end(srcArray, srcOffset), ByteCount});
}

CUresult by_hand::cuMemcpyAtoHAsync_v2(Call& call, void* dstHost, CUarray srcArray,
                                       size_t srcOffset, size_t ByteCount, CUstream hStream) {
  return copy(call, {host_end(dstHost), array_end(srcArray, srcOffset), ByteCount}, hStream);
}

CUresult by_hand::cuMemcpyDtoA_v2(Call& call, CUarray dstArray, size_t dstOffset,
                                  CUdeviceptr srcDevice, size_t ByteCount) {
  return copy(call, {array_end(dstArray, dstOffset), device_end(srcDevice), ByteCount});
}

CUresult by_hand::cuMemcpyHtoA_v2(Call& call, CUarray dstArray, size_t dstOffset,
                                  const void* srcHost, size_t ByteCount) {
  return copy(call, {array_end(dstArray, dstOffset), host_end(srcHost), ByteCount});
}

CUresult by_hand::cuMemcpyHtoAAsync_v2(Call& call, CUarray dstArray, size_t dstOffset,
                                       const void* srcHost, size_t ByteCount, CUstream hStream) {
  return copy(call, {array_end(dstArray, dstOffset), host_end(srcHost), ByteCount}, hStream);
}

CUresult by_hand::cuMemcpyBatchAsync(Call& call, CUdeviceptr* dsts, CUdeviceptr* srcs,
                                     size_t* sizes, size_t count, CUmemcpyAttributes* attrs,
                                     size_t* attrsIdxs, size_t numAttrs, size_t* failIdx,
                                     CUstream hStream) {
  return copy_batch(call, read_batch(dsts, srcs, sizes, count, attrs, attrsIdxs, numAttrs), failIdx,
                    hStream);
}

CUresult by_hand::cuMemcpyBatchAsync_v2(Call& call, CUdeviceptr* dsts, CUdeviceptr* srcs,
                                        size_t* sizes, size_t count, CUmemcpyAttributes* attrs,
                                        size_t* attrsIdxs, size_t numAttrs, CUstream hStream) {
  return by_hand::cuMemcpyBatchAsync(call, dsts, srcs, sizes, count, attrs, attrsIdxs, numAttrs,
                                     nullptr, hStream);
}

CUresult by_hand::cuMemcpy3DBatchAsync_v2(Call& call, size_t numOps, CUDA_MEMCPY3D_BATCH_OP* opList,
                                          unsigned long long flags, CUstream hStream) {
  return by_hand::cuMemcpy3DBatchAsync(call, numOps, opList, nullptr, flags, hStream);
}

CUresult by_hand::cuMemcpy3DBatchAsync(Call& call, size_t numOps, CUDA_MEMCPY3D_BATCH_OP* opList,
                                       size_t* failIdx, unsigned long long flags,
                                       CUstream hStream) {
  auto element_bytes = [&](CUarray array) {
    CUDA_ARRAY3D_DESCRIPTOR descriptor{};
    by_hand::cuArray3DGetDescriptor_v2(call, &descriptor, array);
    return array_format(descriptor).bytes;
  };
  return copy_batch(call, read_batch(opList, numOps, flags, element_bytes), failIdx, hStream);
}

}  // namespace rgpu::shim
