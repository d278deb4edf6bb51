#include "server/simulator/device/graphs/operation.hpp"

#include <algorithm>

#include "proto/base/say.hpp"
#include "proto/base/text.hpp"

namespace rgpu::cpu {
namespace {

// Null stands for the current context, and is replaced by it.
void bind(Call& call, Operation& operation, CUcontext& handle) {
  operation.context = call.context(handle);
  operation.context_id = operation.context->id;
  handle = reinterpret_cast<CUcontext>(operation.context.get());
}

Operand operand_at(Call& call, CUmemorytype type, const void* host, CUdeviceptr device) {
  if (type == CU_MEMORYTYPE_ARRAY) return {type};
  const auto region = call.driver.memory.find(
      type == CU_MEMORYTYPE_HOST ? reinterpret_cast<std::uintptr_t>(host) : device);
  if (!region) return {CU_MEMORYTYPE_HOST};
  return {region->is_host() ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE, region->device,
          region->context.get()};
}

void make_kernel(Call& call, Operation& operation) {
  CUDA_KERNEL_NODE_PARAMS_v3& kernel = operation.parameters.kernel;
  require(kernel.func != nullptr || kernel.kern != nullptr);
  if (call.driver.kernels.has(kernel.func)) {
    kernel.ctx = reinterpret_cast<CUcontext>(call.driver.kernels.at(kernel.func)->context.get());
  }
  bind(call, operation, kernel.ctx);
  KernelWork made = kernel_work(call, operation.context, kernel, operation.is_cooperative);
  operation.work = std::move(made.work);
  operation.kernel_name = std::move(made.name);
  operation.arguments = std::move(made.parameters);
  operation.arguments_size = operation.arguments.size();
  auto& list = operation.argument_list;
  if (kernel.extra != nullptr) {
    list = {CU_LAUNCH_PARAM_BUFFER_POINTER, operation.arguments.data(), CU_LAUNCH_PARAM_BUFFER_SIZE,
            &operation.arguments_size, CU_LAUNCH_PARAM_END};
    kernel.extra = list.data();
  } else {
    for (const std::size_t offset : made.offsets) list.push_back(&operation.arguments[offset]);
    kernel.kernelParams = list.data();
  }
}

void make_copy(Call& call, Operation& operation) {
  CUDA_MEMCPY_NODE_PARAMS& node = operation.parameters.memcpy;
  const CUDA_MEMCPY3D& copy = node.copyParams;
  bind(call, operation, node.copyCtx);
  require(node.flags == 0 && copy.WidthInBytes != 0 && copy.Height != 0 && copy.Depth != 0);
  operation.work = copy_work(call, copy);
  operation.operands = {operand_at(call, copy.srcMemoryType, copy.srcHost, copy.srcDevice),
                        operand_at(call, copy.dstMemoryType, copy.dstHost, copy.dstDevice)};
}

void make_fill(Call& call, Operation& operation) {
  CUDA_MEMSET_NODE_PARAMS_v2& fill = operation.parameters.memset;
  bind(call, operation, fill.ctx);
  operation.work = fill_work(call, fill);
  operation.operands = {operand_at(call, CU_MEMORYTYPE_DEVICE, nullptr, fill.dst)};
}

void make_batch(Call& call, Operation& operation) {
  CUDA_BATCH_MEM_OP_NODE_PARAMS_v2& batch = operation.parameters.memOp;
  bind(call, operation, batch.ctx);
  operation.work = memory_operations_work(call, batch);
  operation.memory_operations.assign(batch.paramArray, batch.paramArray + batch.count);
  batch.paramArray = operation.memory_operations.data();
}

void make_allocation(Call& call, Operation& operation) {
  CUDA_MEM_ALLOC_NODE_PARAMS_v2& alloc = operation.parameters.alloc;
  auto is_device = [&](const CUmemLocation& location) {
    return location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
           static_cast<std::size_t>(location.id) < call.driver.primary_contexts.size();
  };
  require(alloc.bytesize != 0 && alloc.poolProps.allocType == CU_MEM_ALLOCATION_TYPE_PINNED &&
          is_device(alloc.poolProps.location) &&
          alloc.accessDescCount <= call.driver.primary_contexts.size() &&
          (alloc.accessDescCount == 0 || alloc.accessDescs != nullptr));
  require(alloc.poolProps.handleTypes == CU_MEM_HANDLE_TYPE_NONE, CUDA_ERROR_NOT_SUPPORTED);
  operation.accesses.assign(alloc.accessDescs, alloc.accessDescs + alloc.accessDescCount);
  for (const CUmemAccessDesc& access : operation.accesses) require(is_device(access.location));
  alloc.accessDescs = operation.accesses.data();
}

void make_conditional(Call& call, Operation& operation) {
  constexpr unsigned kMaxBodies = 1 << 16;
  CUDA_CONDITIONAL_NODE_PARAMS& conditional = operation.parameters.conditional;
  bind(call, operation, conditional.ctx);
  const auto type = static_cast<unsigned>(conditional.type);
  const unsigned most = type == CU_GRAPH_COND_TYPE_IF      ? 2
                        : type == CU_GRAPH_COND_TYPE_WHILE ? 1
                                                           : kMaxBodies;
  require(type <= CU_GRAPH_COND_TYPE_SWITCH && conditional.size != 0 && conditional.size <= most);
}

}  // namespace

std::shared_ptr<Operation> make_operation(Call& call, const CUgraphNodeParams& parameters,
                                          bool is_cooperative) {
  require(std::all_of(std::begin(parameters.reserved0), std::end(parameters.reserved0),
                      [](int word) { return word == 0; }) &&
          parameters.reserved2 == 0);
  auto operation = std::make_shared<Operation>();
  operation->parameters = parameters;
  operation->is_cooperative = is_cooperative;
  switch (parameters.type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
      make_kernel(call, *operation);
      break;
    case CU_GRAPH_NODE_TYPE_MEMCPY:
      make_copy(call, *operation);
      break;
    case CU_GRAPH_NODE_TYPE_MEMSET:
      make_fill(call, *operation);
      break;
    case CU_GRAPH_NODE_TYPE_HOST:
      require(parameters.host.fn != nullptr);
      break;
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
      require(parameters.eventWait.event != nullptr);
      operation->event = call.driver.events.at(parameters.eventWait.event);
      break;
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
      require(parameters.eventRecord.event != nullptr);
      operation->event = call.driver.events.at(parameters.eventRecord.event);
      break;
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP:
      make_batch(call, *operation);
      break;
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
      make_allocation(call, *operation);
      break;
    case CU_GRAPH_NODE_TYPE_CONDITIONAL:
      make_conditional(call, *operation);
      break;
    case CU_GRAPH_NODE_TYPE_GRAPH:
    case CU_GRAPH_NODE_TYPE_EMPTY:
    case CU_GRAPH_NODE_TYPE_MEM_FREE:
      break;
    case CU_GRAPH_NODE_TYPE_EXT_SEMAS_SIGNAL:
    case CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT:
      refuse_feature("external semaphores");
    default:
      throw Failure{CUDA_ERROR_INVALID_VALUE};
  }
  return operation;
}

Work host_work(const std::shared_ptr<Context>& context, CUhostFn function, void* data) {
  return [=] {
    const std::lock_guard turn(context->host_function_turn);
    function(data);
  };
}

Condition::~Condition() { release_own(word); }

void release_own(const std::shared_ptr<Region>& region) {
  Memory& memory = driver().memory;
  if (region && memory.find(region->address) == region) memory.release(region->address);
}

void refuse_feature(std::string_view feature) {
  say_once(text("the CPU device's graphs have no ", feature, "; run this on a server with a GPU"));
  throw Failure{CUDA_ERROR_NOT_SUPPORTED};
}

}  // namespace rgpu::cpu
