// Contexts. Each thread's stack lives here; every command names the context that it runs in.

#include "client/call/primary_context.hpp"
#include "client/call/waits/idle.hpp"
#include "client/memory/spare/spare_memory.hpp"
#include "generated/memory/shim_calls.hpp"
#include "generated/shim_calls.hpp"
#include "shim/driver/old_runtime/local_values.hpp"

namespace rgpu::shim {
namespace {

// Retains and releases are taken in turn, so that their replies are applied in the server's order.
std::unique_lock<std::mutex> take_turn(Call& call) {
  return call.take_turn(call.session().primary_contexts);
}

CUresult release_primary(Call& call, CUdevice ordinal, bool reset) {
  auto turn = take_turn(call);
  Session& session = call.session();
  const HandleId id = session.device(ordinal) != nullptr ? session.device(ordinal)->primary : 0;
  int active = 0;
  if (const CUresult result = remote::rgpuPrimaryRelease(call, ordinal, id, reset, &active)) {
    return result;
  }
  if (auto* context = session.find<Context>(id); context != nullptr && active == 0) {
    context->active = false;
    session.end_contents(id);
  }
  session.driver_answers.forget();
  turn.unlock();
  old_runtime::destroy_local_values(call);
  return CUDA_SUCCESS;
}

// A new context is pushed.
CUresult after_create(Call& call, const CUcontext* context, CUdevice device, CUresult result) {
  if (result != CUDA_SUCCESS) return result;
  call.session().find<Context>(*context)->device = device;
  call.thread().contexts.push_back(id_of(*context));
  return CUDA_SUCCESS;
}

// Destroying the current context also pops it.
CUresult after_destroy(Call& call, CUcontext context, CUresult result) {
  std::vector<HandleId>& stack = call.thread().contexts;
  if (result != CUDA_SUCCESS) return result;
  if (!stack.empty() && stack.back() == id_of(context)) stack.pop_back();
  call.thread().per_thread_streams.erase(id_of(context));
  old_runtime::destroy_local_values(call);
  return CUDA_SUCCESS;
}

// For the functions in which a null context means the current one.
CUresult choose(Call& call, CUcontext context) {
  if (context == nullptr) return CUDA_SUCCESS;
  if (call.session().find<Context>(context) == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  call.act_in(id_of(context));
  return CUDA_SUCCESS;
}

}  // namespace

CUresult by_hand::cuDevicePrimaryCtxRetain(Call& call, CUcontext* pctx, CUdevice dev) {
  Session& session = call.session();
  if (pctx == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (session.device(dev) == nullptr) return CUDA_ERROR_INVALID_DEVICE;
  const auto turn = take_turn(call);
  const HandleId id = primary_context(session, dev);
  if (const CUresult result = remote::rgpuPrimaryRetain(call, dev, id)) return result;
  auto* context = session.find<Context>(id);
  if (context != nullptr && !std::exchange(context->active, true)) session.driver_answers.forget();
  return answer(pctx, as_handle<CUcontext>(id));
}

CUresult by_hand::cuDevicePrimaryCtxRelease_v2(Call& call, CUdevice dev) {
  return release_primary(call, dev, false);
}

CUresult by_hand::cuDevicePrimaryCtxReset_v2(Call& call, CUdevice dev) {
  return release_primary(call, dev, true);
}

// Destructors ask for this, and throw if it fails, so it is answered without a server too.
CUresult by_hand::cuDevicePrimaryCtxGetState(Call& call, CUdevice dev, unsigned int* flags,
                                             int* active) {
  const CUresult result = remote::cuDevicePrimaryCtxGetState(call, dev, flags, active);
  Device* device = call.session().device(dev);
  if (device == nullptr || flags == nullptr) return result;
  if (result == CUDA_SUCCESS) device->primary_flags = *flags;
  if (result == CUDA_SUCCESS || !call.is_lost()) return result;
  const auto* context = call.session().find<Context>(device->primary);
  *flags = device->primary_flags;
  return answer(active, context != nullptr && context->active ? 1 : 0);
}

CUresult by_hand::cuCtxCreate_v2(Call& call, CUcontext* pctx, unsigned int flags, CUdevice dev) {
  return after_create(call, pctx, dev, remote::cuCtxCreate_v2(call, pctx, flags, dev));
}

CUresult by_hand::cuCtxCreate_v3(Call& call, CUcontext* pctx, CUexecAffinityParam* paramsArray,
                                 int numParams, unsigned int flags, CUdevice dev) {
  if (numParams < 0) return CUDA_ERROR_INVALID_VALUE;
  if (paramsArray == nullptr || numParams == 0) return cuCtxCreate_v2(call, pctx, flags, dev);
  return after_create(
      call, pctx, dev,
      remote::rgpuCreateLimitedContext(call, pctx, paramsArray, numParams, flags, dev));
}

CUresult by_hand::cuCtxCreate_v4(Call& call, CUcontext* pctx, CUctxCreateParams* ctxCreateParams,
                                 unsigned int flags, CUdevice dev) {
  const CUctxCreateParams params =
      ctxCreateParams != nullptr ? *ctxCreateParams : CUctxCreateParams{};
  if (params.cigParams != nullptr) return call.refuse("graphics cannot cross a network");
  return cuCtxCreate_v3(call, pctx, params.execAffinityParams, params.numExecAffinityParams, flags,
                        dev);
}

CUresult by_hand::cuCtxDestroy_v2(Call& call, CUcontext ctx) {
  return after_destroy(call, ctx, remote::cuCtxDestroy_v2(call, ctx));
}

CUresult by_hand::cuCtxAttach(Call& call, CUcontext* pctx, unsigned int flags) {
  Context* context = call.context();
  if (context == nullptr) return call.check_context();
  if (pctx == nullptr || flags != 0) return CUDA_ERROR_INVALID_VALUE;
  ++context->attachments;
  return answer(pctx, as_handle<CUcontext>(context->id));
}

// Attachments are counted here, so the driver sees only the detach that destroys.
CUresult by_hand::cuCtxDetach(Call& call, CUcontext ctx) {
  if (Context* context = call.context();
      context != nullptr && context->id == id_of(ctx) && context->attachments != 0) {
    --context->attachments;
    return CUDA_SUCCESS;
  }
  return after_destroy(call, ctx, remote::cuCtxDetach(call, ctx));
}

CUresult by_hand::cuCtxPushCurrent_v2(Call& call, CUcontext ctx) {
  if (ctx == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (call.session().find<Context>(ctx) == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  call.thread().contexts.push_back(id_of(ctx));
  return CUDA_SUCCESS;
}

CUresult by_hand::cuCtxPopCurrent_v2(Call& call, CUcontext* pctx) {
  std::vector<HandleId>& stack = call.thread().contexts;
  if (stack.empty()) return CUDA_ERROR_INVALID_CONTEXT;
  if (pctx != nullptr) *pctx = as_handle<CUcontext>(stack.back());
  stack.pop_back();
  return CUDA_SUCCESS;
}

// Replaces the top of the stack; null pops it.
CUresult by_hand::cuCtxSetCurrent(Call& call, CUcontext ctx) {
  if (ctx != nullptr && call.session().find<Context>(ctx) == nullptr) {
    return CUDA_ERROR_INVALID_CONTEXT;
  }
  std::vector<HandleId>& stack = call.thread().contexts;
  if (!stack.empty()) stack.pop_back();
  if (ctx != nullptr) stack.push_back(id_of(ctx));
  return CUDA_SUCCESS;
}

CUresult by_hand::cuCtxGetCurrent(Call& call, CUcontext* pctx) {
  return answer(pctx, as_handle<CUcontext>(call.context_id()));
}

CUresult by_hand::cuCtxGetDevice(Call& call, CUdevice* device) {
  const Context* context = call.context();
  if (context != nullptr && call.may_answer()) return answer(device, context->device);
  if (call.context_id() == 0 && device != nullptr && call.may_answer() && !call.is_lost())
    return CUDA_ERROR_INVALID_CONTEXT;
  return remote::cuCtxGetDevice(call, device);
}

CUresult by_hand::cuCtxGetDevice_v2(Call& call, CUdevice* device, CUcontext ctx) {
  if (const CUresult result = choose(call, ctx)) return result;
  return cuCtxGetDevice(call, device);
}

CUresult by_hand::cuCtxSynchronize(Call& call) {
  give_back_at_wait(call);
  if (is_idle(call, call.context()) && may_skip_wait(call, Shortcut::kIdle)) return CUDA_SUCCESS;
  const std::uint64_t work = call.session().work;
  const std::uint64_t before = call.session().client.serial();
  const Terms terms{.sending = {.passes_frees_of = call.context_id()}};
  if (const CUresult result = remote::cuCtxSynchronize(call, terms)) return result;
  // An event of a green context may have been recorded in a stream that this did not wait for.
  if (Context* context = call.context(); context != nullptr && context->green == 0) {
    context->finished = std::max(context->finished, before);
    context->idle_at = work;
  }
  return CUDA_SUCCESS;
}

CUresult by_hand::cuCtxSynchronize_v2(Call& call, CUcontext ctx) {
  if (const CUresult result = choose(call, ctx)) return result;
  return cuCtxSynchronize(call);
}

}  // namespace rgpu::shim
