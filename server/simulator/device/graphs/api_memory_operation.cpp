// Stream memory operations: writing a word, and waiting for one.
#include <thread>

#include "server/simulator/device/graphs/capture.hpp"
#include "server/simulator/device/graphs/operation.hpp"

using namespace rgpu::cpu;

namespace {

constexpr unsigned kMaxBatch = 255;
constexpr std::chrono::microseconds kPollInterval{100};

template <class Word>
std::shared_ptr<Word> word_at(Call& call, CUdeviceptr address) {
  const auto region = call.driver.memory.find(address);
  require(region && !region->is_managed() && region->holds(address, sizeof(Word)) &&
          address % sizeof(Word) == 0);
  return {region, reinterpret_cast<Word*>(region->at(address))};
}

template <class Word>
bool satisfies(Word found, Word value, unsigned comparison) {
  switch (comparison) {
    case CU_STREAM_WAIT_VALUE_GEQ:
      return static_cast<std::make_signed_t<Word>>(found - value) >= 0;
    case CU_STREAM_WAIT_VALUE_EQ:
      return found == value;
    case CU_STREAM_WAIT_VALUE_AND:
      return (found & value) != 0;
    default:
      return ~(found | value) != 0;
  }
}

template <class Word>
Work wait_work(Call& call, const std::shared_ptr<Context>& context, CUdeviceptr address, Word value,
               unsigned flags) {
  require((flags & ~CU_STREAM_WAIT_VALUE_FLUSH) <= CU_STREAM_WAIT_VALUE_NOR);
  require((flags & CU_STREAM_WAIT_VALUE_FLUSH) == 0, CUDA_ERROR_NOT_SUPPORTED);
  return [=, word = word_at<Word>(call, address)] {
    while (!satisfies(std::atomic_ref(*word).load(), value, flags) &&
           context->error == CUDA_SUCCESS) {
      std::this_thread::sleep_for(kPollInterval);
    }
  };
}

template <class Word>
Work write_work(Call& call, CUdeviceptr address, Word value, unsigned flags) {
  require(flags <= CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER &&
          call.driver.memory.is_writable(address, sizeof value));
  return [value, word = word_at<Word>(call, address)] { std::atomic_ref(*word).store(value); };
}

Work work_for(Call& call, const std::shared_ptr<Context>& context,
              const CUstreamBatchMemOpParams& given) {
  const auto& wait = given.waitValue;
  const auto& write = given.writeValue;
  switch (given.operation) {
    case CU_STREAM_MEM_OP_WAIT_VALUE_32:
      return wait_work(call, context, wait.address, wait.value, wait.flags);
    case CU_STREAM_MEM_OP_WAIT_VALUE_64:
      return wait_work(call, context, wait.address, wait.value64, wait.flags);
    case CU_STREAM_MEM_OP_WRITE_VALUE_32:
      return write_work(call, write.address, write.value, write.flags);
    case CU_STREAM_MEM_OP_WRITE_VALUE_64:
      return write_work(call, write.address, write.value64, write.flags);
    case CU_STREAM_MEM_OP_BARRIER:
      require(given.memoryBarrier.flags <= CU_STREAM_MEMORY_BARRIER_TYPE_GPU);
      return [] {};  // the other operations are sequentially consistent
    case CU_STREAM_MEM_OP_FLUSH_REMOTE_WRITES:
      throw Failure{CUDA_ERROR_NOT_SUPPORTED};  // as the device's attribute says
    default:
      throw Failure{CUDA_ERROR_INVALID_VALUE};
  }
}

// A wait and a write have the same fields.
CUresult submit_one(CUstream stream, CUstreamBatchMemOpType type, CUdeviceptr address,
                    cuuint64_t value, unsigned flags) {
  CUstreamBatchMemOpParams operation{};
  operation.waitValue = {type, address, {}, flags, 0};
  operation.waitValue.value64 = value;
  return cuStreamBatchMemOp_v2(stream, 1, &operation, 0);
}

}  // namespace

Work rgpu::cpu::memory_operations_work(Call& call, const CUDA_BATCH_MEM_OP_NODE_PARAMS_v2& batch) {
  require(batch.count != 0 && batch.count <= kMaxBatch && batch.paramArray != nullptr &&
          batch.flags == 0);
  std::vector<Work> works;
  for (const auto& operation : std::span(batch.paramArray, batch.count)) {
    works.push_back(work_for(call, call.context(batch.ctx), operation));
  }
  return [works = std::move(works)] {
    for (const Work& work : works) work();
  };
}

CUresult cuStreamBatchMemOp_v2(CUstream handle, unsigned count,
                               CUstreamBatchMemOpParams* operations, unsigned flags) {
  return api([&](Call& call) {
    const auto stream = call.stream(handle);
    CUgraphNodeParams node = parameters_of_type(CU_GRAPH_NODE_TYPE_BATCH_MEM_OP);
    node.memOp = {reinterpret_cast<CUcontext>(stream->context.get()), count, operations, flags};
    if (is_capturing(*stream)) return capture(call, *stream, node);
    Task task;
    task.work = memory_operations_work(call, node.memOp);
    call.submit(stream, std::move(task));
  });
}

CUresult cuStreamWaitValue32_v2(CUstream stream, CUdeviceptr address, cuuint32_t value,
                                unsigned flags) {
  return submit_one(stream, CU_STREAM_MEM_OP_WAIT_VALUE_32, address, value, flags);
}

CUresult cuStreamWaitValue64_v2(CUstream stream, CUdeviceptr address, cuuint64_t value,
                                unsigned flags) {
  return submit_one(stream, CU_STREAM_MEM_OP_WAIT_VALUE_64, address, value, flags);
}

CUresult cuStreamWriteValue32_v2(CUstream stream, CUdeviceptr address, cuuint32_t value,
                                 unsigned flags) {
  return submit_one(stream, CU_STREAM_MEM_OP_WRITE_VALUE_32, address, value, flags);
}

CUresult cuStreamWriteValue64_v2(CUstream stream, CUdeviceptr address, cuuint64_t value,
                                 unsigned flags) {
  return submit_one(stream, CU_STREAM_MEM_OP_WRITE_VALUE_64, address, value, flags);
}
