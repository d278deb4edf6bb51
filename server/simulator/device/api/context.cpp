// Contexts: their lives, each thread's stack of them, and their settings.
#include "server/simulator/device/arrays/hooks.hpp"
#include "server/simulator/device/contexts.hpp"
#include "server/simulator/device/graphs/capture.hpp"
#include "server/simulator/device/quirks.hpp"
#include "server/simulator/device/usage.hpp"

using namespace rgpu::cpu;

namespace {

CUcontext handle_of(const std::shared_ptr<Context>& context) {
  return reinterpret_cast<CUcontext>(context.get());
}

unsigned checked_flags(unsigned flags) {
  const unsigned scheduling = flags & CU_CTX_SCHED_MASK;
  require((flags & ~CU_CTX_FLAGS_MASK) == 0 && (scheduling & (scheduling - 1)) == 0);
  return flags;
}

std::size_t& limit_of(Context& context, CUlimit limit) {
  require(static_cast<unsigned>(limit) < CU_LIMIT_MAX);
  const auto found = context.limits.find(limit);
  require(found != context.limits.end(), CUDA_ERROR_UNSUPPORTED_LIMIT);
  return found->second;
}

void drain(Call& call, const Context& context) {
  while (!context.busy_streams.empty()) call.wait(work_of(context));
}

unsigned processors_of(const CUctxCreateParams& parameters) {
  require(parameters.numExecAffinityParams >= 0);
  if (parameters.execAffinityParams == nullptr || parameters.numExecAffinityParams == 0) {
    return kProcessors;
  }
  const CUexecAffinityParam& wanted = parameters.execAffinityParams[0];
  require(parameters.numExecAffinityParams == 1 && wanted.type == CU_EXEC_AFFINITY_TYPE_SM_COUNT &&
          wanted.param.smCount.val - 1 < kProcessors);
  return wanted.param.smCount.val;
}

}  // namespace

void rgpu::cpu::activate(Call& call, const std::shared_ptr<Context>& context) {
  if (has(Quirk::kOverheads) && !context->primary)
    call.driver.memory.allocate(context, Region::kModuleVariable, kContextBytes);
  context->id = ++call.driver.last_id;
  publish_contexts(context->device, 1);
  context->error = CUDA_SUCCESS;
  context->cache_config = CU_FUNC_CACHE_PREFER_NONE;
  context->limits = {{CU_LIMIT_STACK_SIZE, 1024},
                     {CU_LIMIT_PRINTF_FIFO_SIZE, 1 << 20},
                     {CU_LIMIT_MALLOC_HEAP_SIZE, 8 << 20},
                     {CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT, 2048},
                     {CU_LIMIT_MAX_L2_FETCH_GRANULARITY, 64},
                     {CU_LIMIT_PERSISTING_L2_CACHE_SIZE, 0}};
  context->legacy_stream = call.new_stream(context, CU_STREAM_DEFAULT);
}

void rgpu::cpu::deactivate(Call& call, Context& context) {
  drain(call, context);
  if (context.id != 0) publish_contexts(context.device, -1);
  context.id = 0;
  context.peers.clear();
  context.legacy_stream.reset();
  call.driver.streams.remove_all_of(context);
  call.driver.events.remove_all_of(context);
  call.driver.kernels.remove_all_of(context);
  call.driver.modules.remove_all_of(context);
  release_arrays_of(context);
  call.driver.memory.release_all_of(context);
}

const std::shared_ptr<Context>& rgpu::cpu::retain_primary(Call& call, CUdevice device) {
  const auto& context = call.primary_context(device);
  if (context->id == 0) activate(call, context);
  ++context->retains;
  return context;
}

void rgpu::cpu::release_primary(Call& call, CUdevice device) {
  Context& context = *call.primary_context(device);
  require(context.retains > 0, CUDA_ERROR_INVALID_CONTEXT);
  if (--context.retains > 0) return;
  drain(call, context);
  // Another thread may have retained it in the meantime.
  if (context.retains == 0) deactivate(call, context);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* handle, CUdevice device) {
  return api([&](Call& call) {
    out(handle) = handle_of(call.primary_context(device));
    retain_primary(call, device);
  });
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  return api([&](Call& call) { release_primary(call, device); });
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) {
  return api([&](Call& call) {
    Context& context = *call.primary_context(device);
    deactivate(call, context);
    context.flags = 0;
  });
}

CUresult cuDevicePrimaryCtxSetFlags_v2(CUdevice device, unsigned flags) {
  return api([&](Call& call) {
    Context& context = *call.primary_context(device);
    context.flags = checked_flags(flags);
  });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  return api([&](Call& call) {
    const Context& context = *call.primary_context(device);
    out(flags) = context.flags;
    out(active) = context.id != 0 ? 1 : 0;
  });
}

CUresult cuCtxCreate_v4(CUcontext* handle, CUctxCreateParams* parameters, unsigned flags,
                        CUdevice device) {
  return api([&](Call& call) {
    require(handle != nullptr);
    const auto context = std::make_shared<Context>();
    if (parameters != nullptr) {
      require(parameters->cigParams == nullptr, CUDA_ERROR_NOT_SUPPORTED);
      context->processors = processors_of(*parameters);
    }
    context->device = call.primary_context(device)->device;
    context->flags = checked_flags(flags);
    activate(call, context);
    Call::thread().context_stack.push_back(context);
    *handle = call.driver.contexts.add(context);
  });
}

CUresult cuCtxCreate_v3(CUcontext* handle, CUexecAffinityParam* affinities, int count,
                        unsigned flags, CUdevice device) {
  CUctxCreateParams parameters{affinities, count, nullptr};
  return cuCtxCreate_v4(handle, &parameters, flags, device);
}

CUresult cuCtxCreate_v2(CUcontext* handle, unsigned flags, CUdevice device) {
  return cuCtxCreate_v4(handle, nullptr, flags, device);
}

CUresult cuCtxDestroy_v2(CUcontext handle) {
  return api([&](Call& call) {
    require(handle != nullptr);
    const auto context = call.driver.contexts.at(handle);
    require(!context->is_primary && !context->primary, CUDA_ERROR_INVALID_CONTEXT);
    deactivate(call, *context);
    call.driver.contexts.remove(handle);
    auto& stack = Call::thread().context_stack;
    if (!stack.empty() && stack.back() == context) stack.pop_back();
  });
}

CUresult cuCtxAttach(CUcontext* handle, unsigned flags) {
  return api([&](Call& call) {
    const auto context = call.live_context();
    require(flags == 0);
    out(handle) = handle_of(context);
    ++context->attachments;
  });
}

CUresult cuCtxDetach(CUcontext handle) {
  bool is_last = false;
  const CUresult result = api([&](Call& call) {
    const auto context = call.live_context();
    require(handle_of(context) == handle, CUDA_ERROR_INVALID_CONTEXT);
    is_last = context->attachments == 0;
    if (!is_last) --context->attachments;
  });
  return is_last ? cuCtxDestroy_v2(handle) : result;
}

CUresult cuCtxPushCurrent_v2(CUcontext handle) {
  return api([&](Call& call) {
    require(handle != nullptr);
    Call::thread().context_stack.push_back(call.driver.contexts.at(handle));
  });
}

CUresult cuCtxPopCurrent_v2(CUcontext* handle) {
  return api([&](Call&) {
    auto& stack = Call::thread().context_stack;
    require(!stack.empty(), CUDA_ERROR_INVALID_CONTEXT);
    if (handle != nullptr) *handle = handle_of(stack.back());
    stack.pop_back();
  });
}

CUresult cuCtxSetCurrent(CUcontext handle) {
  return api([&](Call& call) {
    const auto context = handle != nullptr ? call.driver.contexts.at(handle) : nullptr;
    auto& stack = Call::thread().context_stack;
    if (!stack.empty()) stack.pop_back();
    if (context) stack.push_back(context);
  });
}

CUresult cuCtxGetCurrent(CUcontext* handle) {
  return api([&](Call&) {
    const auto& stack = Call::thread().context_stack;
    out(handle) = stack.empty() ? nullptr : handle_of(stack.back());
  });
}

CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext handle) {
  return api([&](Call& call) { out(device) = call.live_context(handle)->device; });
}

CUresult cuCtxGetDevice(CUdevice* device) { return cuCtxGetDevice_v2(device, nullptr); }

CUresult cuCtxGetFlags(unsigned* flags) {
  return api([&](Call& call) { out(flags) = call.live_context()->flags; });
}

CUresult cuCtxSetFlags(unsigned flags) {
  return api([&](Call& call) { call.live_context()->flags = checked_flags(flags); });
}

CUresult cuCtxGetId(CUcontext handle, unsigned long long* id) {
  return api([&](Call& call) { out(id) = call.live_context(handle)->id; });
}

CUresult cuCtxGetApiVersion(CUcontext handle, unsigned* version) {
  return api([&](Call& call) {
    call.live_context(handle);
    out(version) = 3020;  // the release that brought 64-bit contexts
  });
}

CUresult cuCtxSynchronize_v2(CUcontext handle) {
  // Even after a fault this waits, so that callbacks have run by the time that it returns.
  return api([&](Call& call) {
    const auto context = call.live_context(handle);
    require_outside_capture(*context);
    wait_for_green_contexts(call, *context);
    call.synchronize(*context);
  });
}

CUresult cuCtxSynchronize() { return cuCtxSynchronize_v2(nullptr); }

CUresult cuCtxGetLimit(std::size_t* value, CUlimit limit) {
  return api([&](Call& call) { out(value) = limit_of(*call.context(), limit); });
}

CUresult cuCtxSetLimit(CUlimit limit, std::size_t value) {
  return api([&](Call& call) {
    require(limit != CU_LIMIT_STACK_SIZE || value <= ptx::kMaxLocalBytes);
    limit_of(*call.context(), limit) = value;
  });
}

CUresult cuCtxGetCacheConfig(CUfunc_cache* config) {
  return api([&](Call& call) { out(config) = call.context()->cache_config; });
}

CUresult cuCtxSetCacheConfig(CUfunc_cache config) {
  return api([&](Call& call) {
    require(static_cast<unsigned>(config) <= CU_FUNC_CACHE_PREFER_EQUAL);
    call.context()->cache_config = config;
  });
}

// The manual: on a device whose bank size is fixed, setting it does nothing.
CUresult cuCtxSetSharedMemConfig(CUsharedconfig config) {
  return api([&](Call& call) {
    call.context();
    require(static_cast<unsigned>(config) <= CU_SHARED_MEM_CONFIG_EIGHT_BYTE_BANK_SIZE);
  });
}

CUresult cuCtxGetSharedMemConfig(CUsharedconfig* config) {
  return api([&](Call& call) {
    call.context();
    out(config) = CU_SHARED_MEM_CONFIG_FOUR_BYTE_BANK_SIZE;
  });
}

CUresult cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  return api([&](Call& call) {
    call.live_context();
    if (least != nullptr) *least = 0;
    if (greatest != nullptr) *greatest = kGreatestPriority;
  });
}

CUresult cuDeviceGetExecAffinitySupport(int* supported, CUexecAffinityType type, CUdevice device) {
  return api([&](Call& call) {
    call.primary_context(device);
    out(supported) = type == CU_EXEC_AFFINITY_TYPE_SM_COUNT ? 1 : 0;
  });
}

CUresult cuCtxGetExecAffinity(CUexecAffinityParam* affinity, CUexecAffinityType type) {
  return api([&](Call& call) {
    const unsigned processors = call.live_context()->processors;
    require(type == CU_EXEC_AFFINITY_TYPE_SM_COUNT);
    out(affinity) = {type, {{processors}}};
  });
}

// The attributes say that no line of the cache persists.
CUresult cuCtxResetPersistingL2Cache() {
  return api([](Call& call) { call.context(); });
}

// No profiler is ever attached, so there is nothing to switch.
extern "C" CUresult cuProfilerStart() {
  return api([](Call& call) { call.live_context(); });
}

extern "C" CUresult cuProfilerStop() {
  return api([](Call& call) { call.live_context(); });
}
