// Green contexts, and the sets of multiprocessors that they are made from.
#include <algorithm>
#include <cstring>
#include <span>

#include "server/simulator/device/contexts.hpp"

using namespace rgpu::cpu;

namespace {

// Kept in the private part of a CUdevResource.
struct Origin {
  std::uint64_t split = 0;  // 0 unless it came from a split
  std::int64_t device = 0;
};

struct Description {
  CUdevice device;
  unsigned processors;
};

struct GreenState {
  Handles<CUdevResourceDesc, Description, CUDA_ERROR_INVALID_VALUE> descriptions;
  std::set<std::shared_ptr<Context>> contexts;
};

GreenState& green_state() {
  static auto* const instance = new GreenState;
  return *instance;
}

CUdevResource resource_of(const Origin& origin, unsigned processors) {
  CUdevResource resource{};
  if (processors == 0) return resource;
  resource.type = CU_DEV_RESOURCE_TYPE_SM;
  std::memcpy(resource._internal_padding, &origin, sizeof origin);
  resource.sm.smCount = processors;
  resource.sm.minSmPartitionSize = 1;
  resource.sm.smCoscheduledAlignment = 1;
  return resource;
}

Origin origin_of(Call& call, const CUdevResource& resource) {
  require(resource.type == CU_DEV_RESOURCE_TYPE_SM, CUDA_ERROR_INVALID_RESOURCE_TYPE);
  Origin origin;
  std::memcpy(static_cast<void*>(&origin), resource._internal_padding, sizeof origin);
  call.primary_context(static_cast<CUdevice>(origin.device));
  require(resource.sm.smCount - 1 < kProcessors);
  return origin;
}

void describe(const Context& context, CUdevResource* resource, CUdevResourceType type) {
  require(resource != nullptr);
  require(type == CU_DEV_RESOURCE_TYPE_SM, CUDA_ERROR_INVALID_RESOURCE_TYPE);
  *resource = resource_of({0, context.device}, context.processors);
}

// A green context's two handles are the same address. Null stands for the current context.
std::shared_ptr<Context> green_or_current(Call& call, CUgreenCtx handle) {
  auto context = call.live_context(reinterpret_cast<CUcontext>(handle));
  require(context->primary != nullptr, CUDA_ERROR_INVALID_CONTEXT);
  return context;
}

std::shared_ptr<Context> green(Call& call, CUgreenCtx handle) {
  require(handle != nullptr, CUDA_ERROR_INVALID_CONTEXT);
  return green_or_current(call, handle);
}

CUresult with_event(CUresult (*function)(CUcontext, CUevent), CUgreenCtx handle, CUevent event) {
  CUcontext context = nullptr;
  const CUresult result = cuCtxFromGreenCtx(&context, handle);
  return result != CUDA_SUCCESS ? result : function(context, event);
}

}  // namespace

void rgpu::cpu::wait_for_green_contexts(Call& call, const Context& context) {
  for (const auto& other : std::set(green_state().contexts)) {
    if (other->primary.get() == &context) call.wait(work_of(*other));
  }
}

CUresult cuDeviceGetDevResource(CUdevice device, CUdevResource* resource, CUdevResourceType type) {
  return api([&](Call& call) { describe(*call.primary_context(device), resource, type); });
}

CUresult cuCtxGetDevResource(CUcontext handle, CUdevResource* resource, CUdevResourceType type) {
  return api([&](Call& call) { describe(*call.live_context(handle), resource, type); });
}

CUresult cuGreenCtxGetDevResource(CUgreenCtx handle, CUdevResource* resource,
                                  CUdevResourceType type) {
  return api([&](Call& call) { describe(*green(call, handle), resource, type); });
}

CUresult cuDevSmResourceSplitByCount(CUdevResource* groups, unsigned* count,
                                     const CUdevResource* input, CUdevResource* remaining,
                                     unsigned flags, unsigned least) {
  return api([&](Call& call) {
    require(count != nullptr && input != nullptr && (groups == nullptr || *count != 0) &&
            flags < 2 * CU_DEV_SM_RESOURCE_SPLIT_MAX_POTENTIAL_CLUSTER_SIZE);
    Origin origin = origin_of(call, *input);
    const unsigned total = input->sm.smCount;
    const unsigned each = std::max(least, 1U);
    require(origin.split == 0 && each <= total, CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION);
    *count = groups == nullptr ? total / each : std::min(*count, total / each);
    if (groups == nullptr) return;
    origin.split = ++call.driver.last_id;
    std::fill_n(groups, *count, resource_of(origin, each));
    if (remaining != nullptr) *remaining = resource_of(origin, total - *count * each);
  });
}

CUresult cuDevResourceGenerateDesc(CUdevResourceDesc* handle, CUdevResource* resources,
                                   unsigned count) {
  return api([&](Call& call) {
    require(handle != nullptr && resources != nullptr && count != 0);
    const Origin first = origin_of(call, resources[0]);
    unsigned processors = 0;
    for (const CUdevResource& resource : std::span(resources, count)) {
      processors += resource.sm.smCount;
      require(origin_of(call, resource).split == first.split && (first.split != 0 || count == 1) &&
                  processors <= kProcessors,
              CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION);
    }
    *handle = green_state().descriptions.add(std::make_shared<Description>(
        Description{static_cast<CUdevice>(first.device), processors}));
  });
}

CUresult cuGreenCtxCreate(CUgreenCtx* handle, CUdevResourceDesc described, CUdevice device,
                          unsigned flags) {
  return api([&](Call& call) {
    call.primary_context(device);
    const auto description = green_state().descriptions.at(described);
    require(handle != nullptr && flags == CU_GREEN_CTX_DEFAULT_STREAM &&
            description->device == device);
    const auto context = std::make_shared<Context>();
    context->primary = retain_primary(call, device);
    context->device = device;
    context->flags = context->primary->flags;
    context->processors = description->processors;
    activate(call, context);
    green_state().contexts.insert(context);
    *handle = reinterpret_cast<CUgreenCtx>(call.driver.contexts.add(context));
  });
}

CUresult cuGreenCtxDestroy(CUgreenCtx handle) {
  return api([&](Call& call) {
    const auto context = green(call, handle);
    call.driver.contexts.remove(reinterpret_cast<CUcontext>(handle));
    deactivate(call, *context);
    green_state().contexts.erase(context);
    release_primary(call, context->device);
  });
}

CUresult cuCtxFromGreenCtx(CUcontext* context, CUgreenCtx handle) {
  return api(
      [&](Call& call) { out(context) = reinterpret_cast<CUcontext>(green(call, handle).get()); });
}

CUresult cuGreenCtxGetId(CUgreenCtx handle, unsigned long long* id) {
  return api([&](Call& call) { out(id) = green_or_current(call, handle)->id; });
}

CUresult cuGreenCtxRecordEvent(CUgreenCtx handle, CUevent event) {
  return with_event(cuCtxRecordEvent, handle, event);
}

CUresult cuGreenCtxWaitEvent(CUgreenCtx handle, CUevent event) {
  return with_event(cuCtxWaitEvent, handle, event);
}

CUresult cuGreenCtxStreamCreate(CUstream* stream_handle, CUgreenCtx handle, unsigned flags,
                                int priority) {
  return api([&](Call& call) {
    const auto stream = call.new_stream(green(call, handle), flags);
    require(stream_handle != nullptr && flags == CU_STREAM_NON_BLOCKING);
    stream->priority = std::clamp(priority, kGreatestPriority, 0);
    *stream_handle = call.driver.streams.add(stream);
  });
}

CUresult cuStreamGetGreenCtx(CUstream stream, CUgreenCtx* handle) {
  return api([&](Call& call) {
    const auto context = call.live_stream(stream)->context;
    out(handle) = context->primary ? reinterpret_cast<CUgreenCtx>(context.get()) : nullptr;
  });
}
