// Contexts that come and go, and what the worker holds in them.

#include "server/worker/request.hpp"

namespace rgpu::worker {
namespace {

void forget_contents(Worker& worker, Name context) {
  worker.handles.erase_owned_by(context);
  worker.downloads.forget(context);
  worker.staging.forget(context);
  if (worker.mapped_loans) worker.mapped_loans->forget(context);
  if (worker.gpu_direct) worker.gpu_direct->forget(context);
  ++worker.context_changes;
}

CUresult after_destroy(Request& request, CUresult result) {
  if (result == CUDA_SUCCESS && request.subject() != 0) {
    request.end_subject();  // before any lane looks it up again
    forget_contents(request.worker(), request.subject());
  }
  return result;
}

}  // namespace

CUresult by_hand::rgpuPrimaryRetain(Request& request, CUdevice device, cuuint64_t name) {
  CUcontext context = nullptr;
  if (const CUresult result = request.driver().cuDevicePrimaryCtxRetain(&context, device))
    return result;
  request.worker().handles.bind(name, Kind::kContext, context, 0, 0);
  ++request.worker().context_changes;
  return CUDA_SUCCESS;
}

CUresult by_hand::rgpuPrimaryRelease(Request& request, CUdevice device, cuuint64_t name, int reset,
                                     int* active) {
  const Driver& driver = request.driver();
  const auto release =
      reset != 0 ? driver.cuDevicePrimaryCtxReset_v2 : driver.cuDevicePrimaryCtxRelease_v2;
  if (const CUresult result = release(device)) return result;
  unsigned flags = 0;
  if (const CUresult result = driver.cuDevicePrimaryCtxGetState(device, &flags, &required(active)))
    return result;
  if (name != 0 && (reset != 0 || *active == 0)) forget_contents(request.worker(), name);
  return CUDA_SUCCESS;
}

// The stack of contexts is the client's; a lane has only a current one.
CUresult by_hand::cuCtxCreate_v2(Request& request, CUcontext* pctx, unsigned int flags,
                                 CUdevice dev) {
  if (const CUresult result = request.driver().cuCtxCreate_v2(pctx, flags, dev)) return result;
  CUcontext popped = nullptr;
  return request.driver().cuCtxPopCurrent_v2(&popped);
}

CUresult by_hand::cuCtxDestroy_v2(Request& request, CUcontext ctx) {
  return after_destroy(request, request.driver().cuCtxDestroy_v2(ctx));
}

CUresult by_hand::cuCtxDetach(Request& request, CUcontext ctx) {
  return after_destroy(request, request.driver().cuCtxDetach(ctx));
}

}  // namespace rgpu::worker
