// Green contexts, and the calls that order a whole context by an event.

#include <algorithm>

#include "client/call/events.hpp"
#include "client/call/objects/memory.hpp"
#include "generated/memory/shim_calls.hpp"
#include "generated/shim_calls.hpp"

namespace rgpu::shim {
namespace {

constexpr std::size_t kPublicBytes =
    std::min(sizeof(CUdevSmResource), sizeof rgpuDeviceResource::processors);

// A green context's Context, and so what was made in it, lasts until the primary one ends.
struct Greens : Part {
  void forget(HandleId primary) override RGPU_LOCKED {
    auto ended = by_primary.extract(primary);
    if (ended.empty()) return;
    for (const HandleId id : ended.mapped()) {
      const auto* context = session->find<Context>(id);
      if (context != nullptr && context->active) {
        session->end_contents(id);
        by_primary[primary].push_back(id);
      } else {
        session->handles.erase(id);
      }
    }
  }

  Session* session = nullptr;
  std::map<HandleId, std::vector<HandleId>> by_primary;
};

rgpuDeviceResource resource_on_wire(const CUdevResource& resource) {
  rgpuDeviceResource sent{0, static_cast<unsigned>(resource.type), {}};
  std::memcpy(&sent.number, resource._internal_padding, sizeof sent.number);
  return sent;
}

CUdevResource for_program(const rgpuDeviceResource& received) {
  CUdevResource resource{};
  resource.type = static_cast<CUdevResourceType>(received.type);
  std::memcpy(resource._internal_padding, &received.number, sizeof received.number);
  std::memcpy(&resource.sm, received.processors, kPublicBytes);
  return resource;
}

template <class Source>
CUresult get(Call& call,
             CUresult (*ask)(Call&, rgpuDeviceResource*, Source, CUdevResourceType, const Terms&),
             Source source, CUdevResourceType type, CUdevResource* out) {
  rgpuDeviceResource received{};
  if (const CUresult result = ask(call, &received, source, type, {})) return result;
  return answer(out, for_program(received));
}

// Null if the handle is stale.
Context* context_of(const Call& call, CUgreenCtx handle) {
  const auto* green = call.session().find<GreenContext>(handle);
  return green != nullptr ? call.session().find<Context>(green->converted) : nullptr;
}

CUresult with_event(Call& call, CUresult (*function)(Call&, CUcontext, CUevent), CUgreenCtx green,
                    CUevent event) {
  const Context* context = context_of(call, green);
  if (context == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  return function(call, as_handle<CUcontext>(context->id), event);
}

// The context that a call names, with the green ones that were made from it.
std::vector<Context*> family_of(const Call& call, HandleId id) {
  std::vector<Context*> family{call.session().find<Context>(id)};
  const auto& greens = call.session().parts.get<Greens>().by_primary;
  if (const auto found = greens.find(id); found != greens.end()) {
    for (const HandleId green : found->second)
      family.push_back(call.session().find<Context>(green));
  }
  std::erase(family, nullptr);
  return family;
}

}  // namespace

CUresult by_hand::cuDeviceGetDevResource(Call& call, CUdevice device, CUdevResource* resource,
                                         CUdevResourceType type) {
  return get(call, remote::rgpuGetDeviceResource, device, type, resource);
}

CUresult by_hand::cuCtxGetDevResource(Call& call, CUcontext hCtx, CUdevResource* resource,
                                      CUdevResourceType type) {
  return get(call, remote::rgpuGetContextResource, hCtx, type, resource);
}

CUresult by_hand::cuGreenCtxGetDevResource(Call& call, CUgreenCtx hCtx, CUdevResource* resource,
                                           CUdevResourceType type) {
  return get(call, remote::rgpuGetGreenResource, hCtx, type, resource);
}

CUresult by_hand::cuDevSmResourceSplitByCount(Call& call, CUdevResource* result,
                                              unsigned int* nbGroups, const CUdevResource* input,
                                              CUdevResource* remaining, unsigned int useFlags,
                                              unsigned int minCount) {
  constexpr unsigned kMostGroups = 1024;  // more than any device has multiprocessors
  if (nbGroups == nullptr || input == nullptr) return CUDA_ERROR_INVALID_VALUE;
  unsigned count = result != nullptr ? std::min(*nbGroups, kMostGroups) : 0;
  std::vector<rgpuDeviceResource> groups(count + 1);
  rgpuDeviceResource rest{};
  if (const CUresult failure = remote::rgpuSplitResource(
          call, &count, result != nullptr ? groups.data() : nullptr, resource_on_wire(*input),
          remaining != nullptr ? &rest : nullptr, useFlags, minCount)) {
    return failure;
  }
  for (std::size_t i = 0; result != nullptr && i < count && i + 1 < groups.size(); ++i)
    result[i] = for_program(groups[i]);
  if (remaining != nullptr && (result != nullptr || rest.number != 0))
    *remaining = for_program(rest);
  return answer(nbGroups, count);
}

CUresult by_hand::cuDevResourceGenerateDesc(Call& call, CUdevResourceDesc* phDesc,
                                            CUdevResource* resources, unsigned int nbResources) {
  if (resources == nullptr || nbResources > kMaxArrayBytes / sizeof(rgpuDeviceResource)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  std::vector<rgpuDeviceResource> sent(nbResources);
  std::transform(resources, resources + nbResources, sent.begin(), resource_on_wire);
  return remote::rgpuDescribeResources(call, phDesc, sent.data(), nbResources);
}

// The driver retains the primary context for a green one. So does the client, to know that it is
// active, and when it ends.
CUresult by_hand::cuGreenCtxCreate(Call& call, CUgreenCtx* phCtx, CUdevResourceDesc desc,
                                   CUdevice dev, unsigned int flags) {
  Session& session = call.session();
  CUcontext primary = nullptr;
  if (phCtx == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (const CUresult result = cuDevicePrimaryCtxRetain(call, &primary, dev)) return result;
  const HandleId id = session.create(Kind::kContext).id;
  if (const CUresult result =
          remote::rgpuCreateGreenContext(call, phCtx, desc, dev, flags, id, id_of(primary))) {
    session.handles.erase(id);
    cuDevicePrimaryCtxRelease_v2(call, dev);
    return result;
  }
  Context& context = *session.find<Context>(id);
  context.device = dev;
  context.primary = id_of(primary);
  context.green = id_of(*phCtx);
  session.find<GreenContext>(*phCtx)->converted = id;
  auto& greens = session.parts.get<Greens>();
  greens.session = &session;
  greens.by_primary[context.primary].push_back(id);
  return CUDA_SUCCESS;
}

CUresult by_hand::cuGreenCtxDestroy(Call& call, CUgreenCtx hCtx) {
  const Context* context = context_of(call, hCtx);
  if (context == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  const HandleId id = context->id;
  const CUdevice device = context->device;
  if (const CUresult result = remote::rgpuDestroyGreenContext(call, hCtx)) return result;
  if (auto* ended = call.session().find<Context>(id)) ended->active = false;
  return cuDevicePrimaryCtxRelease_v2(call, device);
}

CUresult by_hand::cuCtxFromGreenCtx(Call& call, CUcontext* pContext, CUgreenCtx hCtx) {
  const Context* context = context_of(call, hCtx);
  if (context == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  return answer(pContext, as_handle<CUcontext>(context->id));
}

CUresult by_hand::cuGreenCtxStreamCreate(Call& call, CUstream* phStream, CUgreenCtx greenCtx,
                                         unsigned int flags, int priority) {
  if (const Context* context = context_of(call, greenCtx)) call.act_in(context->id);
  const CUresult result = remote::cuGreenCtxStreamCreate(call, phStream, greenCtx, flags, priority);
  if (result != CUDA_SUCCESS || phStream == nullptr) return result;
  if (auto* stream = call.session().find<Stream>(*phStream)) stream->blocking = false;
  return CUDA_SUCCESS;
}

CUresult by_hand::cuStreamGetGreenCtx(Call& call, CUstream hStream, CUgreenCtx* phCtx) {
  if (const CUresult result = call.check_stream(hStream)) return result;
  return answer(phCtx, as_handle<CUgreenCtx>(call.stream(hStream).context->green));
}

CUresult by_hand::cuGreenCtxRecordEvent(Call& call, CUgreenCtx hCtx, CUevent hEvent) {
  return with_event(call, cuCtxRecordEvent, hCtx, hEvent);
}

CUresult by_hand::cuGreenCtxWaitEvent(Call& call, CUgreenCtx hCtx, CUevent hEvent) {
  return with_event(call, cuCtxWaitEvent, hCtx, hEvent);
}

// The record belongs to no stream, so it gets a timeline of its own.
CUresult by_hand::cuCtxRecordEvent(Call& call, CUcontext hCtx, CUevent hEvent) {
  const HandleId id = hCtx != nullptr ? id_of(hCtx) : call.context_id();
  if (call.session().find<Context>(id) != nullptr) call.act_in(id);
  if (auto* event = call.session().find<Event>(hEvent)) event->renew();
  if (const CUresult result = remote::cuCtxRecordEvent(call, as_handle<CUcontext>(id), hEvent)) {
    return result;
  }
  if (auto* event = call.session().find<Event>(hEvent)) {
    event->timeline = std::make_shared<Timeline>();
    event->latest = event->proves = call.session().client.serial();
    event->after_hold = call.host_work().last_ticket();
  }
  return CUDA_SUCCESS;
}

CUresult by_hand::cuCtxWaitEvent(Call& call, CUcontext hCtx, CUevent hEvent) {
  if (const auto* event = call.session().find<Event>(hEvent)) {
    for (Context* context : family_of(call, hCtx != nullptr ? id_of(hCtx) : call.context_id())) {
      context->awaited_hold = std::max(context->awaited_hold, hold_before(call, *event));
      if (event->is_shared) {
        context->awaited_hold = std::max(
            context->awaited_hold,
            call.hold({context, &context->legacy, StreamView::Role::kLegacy}, Holds::Cause::kWait));
      }
    }
  }
  return remote::cuCtxWaitEvent(call, hCtx, hEvent);
}

}  // namespace rgpu::shim
