// Copies with rows, arrays or contexts, alone and in batches.
#include "proto/api/driver/copy_batch.hpp"
#include "server/simulator/device/arrays/arrays.hpp"
#include "server/simulator/device/copy.hpp"

using namespace rgpu;
using namespace rgpu::cpu;

namespace {

// A blocking copy between contexts follows the work of both.
CUresult copy_between(const StridedCopy& copy, CUcontext to, CUcontext from, CUstream stream,
                      Timing timing) {
  return api([&](Call& call) {
    for (CUcontext handle : {to, from}) {
      const auto context = call.context(handle);
      if (timing == kBlocking) call.wait(work_ahead_of(context->legacy_stream));
    }
    submit_copy(call, copy, stream, timing);
  });
}

CUresult copy_row(const CopyEnd& to, const CopyEnd& from, std::size_t size, CUstream stream,
                  Timing timing) {
  return api([&](Call& call) { submit_copy(call, {to, from, size}, stream, timing); });
}

template <class Parameters>
CUresult copy_rows(const Parameters* copy, CUstream stream, Timing timing) {
  return api([&](Call& call) { submit_copy(call, strided(out(copy)), stream, timing); });
}

CUresult copy_rows(const CUDA_MEMCPY3D_PEER* copy, CUstream stream, Timing timing) {
  if (copy == nullptr) return api([](Call&) { return CUDA_ERROR_INVALID_VALUE; });
  return copy_between(strided(*copy), copy->dstContext, copy->srcContext, stream, timing);
}

// Nothing is copied unless all of it can be. `read` gives the batch.
template <class Read>
CUresult copy_batch(CUstream handle, std::size_t* failed, Read read) {
  return api([&](Call& call) {
    std::size_t unwanted = 0;
    std::size_t& index = failed != nullptr ? *failed : unwanted;
    index = SIZE_MAX;
    const auto stream = call.stream(handle);
    const Batch batch = read();
    index = batch.bad_index;
    require(!batch.copies.empty() && stream != stream->context->legacy_stream);
    std::vector<Transfer> transfers;
    bool waits = false;
    for (const BatchedCopy& entry : batch.copies) {
      index = transfers.size();
      Transfer& transfer = transfers.emplace_back(call, entry.copy);
      waits = waits || transfer.must_be_awaited();
      if (entry.order == CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL) {
        call.unlocked([&] { transfer.take_source(); });
      }
    }
    index = SIZE_MAX;
    const Marker done = call.submit(stream, {[transfers = std::move(transfers)] {
                                      for (const Transfer& transfer : transfers) transfer();
                                    }});
    if (waits) call.wait({done});
  });
}

}  // namespace

// A blocking copy has a form for either default stream.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define RGPU_BLOCKING(name, parameters, function, ...)                                    \
  CUresult name parameters { return function(__VA_ARGS__, CU_STREAM_LEGACY, kBlocking); } \
  CUresult name##_ptds parameters { return function(__VA_ARGS__, CU_STREAM_PER_THREAD, kBlocking); }
// NOLINTEND(bugprone-macro-parentheses)

RGPU_BLOCKING(cuMemcpy2D_v2, (const CUDA_MEMCPY2D* copy), copy_rows, copy)
RGPU_BLOCKING(cuMemcpy2DUnaligned_v2, (const CUDA_MEMCPY2D* copy), copy_rows, copy)
RGPU_BLOCKING(cuMemcpy3D_v2, (const CUDA_MEMCPY3D* copy), copy_rows, copy)
RGPU_BLOCKING(cuMemcpy3DPeer, (const CUDA_MEMCPY3D_PEER* copy), copy_rows, copy)
RGPU_BLOCKING(cuMemcpyPeer,
              (CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context,
               std::size_t size),
              copy_between, {device_end(to), device_end(from), size}, to_context, from_context)
RGPU_BLOCKING(cuMemcpyHtoA_v2, (CUarray to, std::size_t x, const void* from, std::size_t size),
              copy_row, array_end(to, x), host_end(from), size)
RGPU_BLOCKING(cuMemcpyAtoH_v2, (void* to, CUarray from, std::size_t x, std::size_t size), copy_row,
              host_end(to), array_end(from, x), size)
RGPU_BLOCKING(cuMemcpyDtoA_v2, (CUarray to, std::size_t x, CUdeviceptr from, std::size_t size),
              copy_row, array_end(to, x), device_end(from), size)
RGPU_BLOCKING(cuMemcpyAtoD_v2, (CUdeviceptr to, CUarray from, std::size_t x, std::size_t size),
              copy_row, device_end(to), array_end(from, x), size)
RGPU_BLOCKING(cuMemcpyAtoA_v2,
              (CUarray to, std::size_t to_x, CUarray from, std::size_t from_x, std::size_t size),
              copy_row, array_end(to, to_x), array_end(from, from_x), size)

CUresult cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D* copy, CUstream stream) {
  return copy_rows(copy, stream, kAsync);
}

CUresult cuMemcpy3DAsync_v2(const CUDA_MEMCPY3D* copy, CUstream stream) {
  return copy_rows(copy, stream, kAsync);
}

CUresult cuMemcpy3DPeerAsync(const CUDA_MEMCPY3D_PEER* copy, CUstream stream) {
  return copy_rows(copy, stream, kAsync);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                           CUcontext from_context, std::size_t size, CUstream stream) {
  return copy_between({device_end(to), device_end(from), size}, to_context, from_context, stream,
                      kAsync);
}

CUresult cuMemcpyHtoAAsync_v2(CUarray to, std::size_t x, const void* from, std::size_t size,
                              CUstream stream) {
  return copy_row(array_end(to, x), host_end(from), size, stream, kAsync);
}

CUresult cuMemcpyAtoHAsync_v2(void* to, CUarray from, std::size_t x, std::size_t size,
                              CUstream stream) {
  return copy_row(host_end(to), array_end(from, x), size, stream, kAsync);
}

CUresult cuMemcpyBatchAsync(CUdeviceptr* to, CUdeviceptr* from, std::size_t* sizes,
                            std::size_t count, CUmemcpyAttributes* attributes, std::size_t* starts,
                            std::size_t attribute_count, std::size_t* failed, CUstream stream) {
  return copy_batch(stream, failed, [&] {
    return read_batch(to, from, sizes, count, attributes, starts, attribute_count);
  });
}

CUresult cuMemcpyBatchAsync_v2(CUdeviceptr* to, CUdeviceptr* from, std::size_t* sizes,
                               std::size_t count, CUmemcpyAttributes* attributes,
                               std::size_t* starts, std::size_t attribute_count, CUstream stream) {
  return cuMemcpyBatchAsync(to, from, sizes, count, attributes, starts, attribute_count, nullptr,
                            stream);
}

CUresult cuMemcpy3DBatchAsync(std::size_t count, CUDA_MEMCPY3D_BATCH_OP* operations,
                              std::size_t* failed, unsigned long long flags, CUstream stream) {
  return copy_batch(stream, failed, [&] {
    return read_batch(operations, count, flags, [](CUarray array) {
      return array_format(arrays().arrays.at(array)->descriptor).bytes;
    });
  });
}

CUresult cuMemcpy3DBatchAsync_v2(std::size_t count, CUDA_MEMCPY3D_BATCH_OP* operations,
                                 unsigned long long flags, CUstream stream) {
  return cuMemcpy3DBatchAsync(count, operations, nullptr, flags, stream);
}
