// Contexts that come and go, and what the worker holds in them.

#include "server/worker/api/driver/contexts.hpp"

#include <algorithm>
#include <climits>

#include "generated/worker_calls.hpp"
#include "server/worker/dispatch/relaxed_capture.hpp"

namespace rgpu::worker {
namespace {

// Never more than the driver counts. The client makes one retain or release at a time.
struct Retains : Part {
  std::mutex mutex;
  std::map<CUdevice, int> of_device;
};

int add_retains(Worker& worker, CUdevice device, int change) {
  auto& retains = worker.parts.get<Retains>();
  const std::lock_guard lock(retains.mutex);
  int& count = retains.of_device[device];
  return count = std::max(count + change, 0);
}

// It leaves the context current.
void prepare_staging(Request& request, CUcontext context, HandleId id) {
  const Driver& driver = request.driver();
  const RelaxedCapture relaxed(driver, request.worker().has_captured);
  if (driver.cuCtxSetCurrent(context) != CUDA_SUCCESS) return;
  request.worker().staging.prepare(driver, id);
  if (request.worker().gpu_direct) request.worker().gpu_direct->choose_means();
}

// `end` says whether the context is gone.
void with_mirrors_held(Worker& worker, HandleId context, const std::function<bool()>& end) {
  std::vector<HandleId> ending = greens_of(worker, context);
  if (context != 0) ending.push_back(context);
  worker.mirrors.while_ending(
      [&](const Mirrors::Entry& entry) {
        return std::count(ending.begin(), ending.end(), entry.context) != 0;
      },
      end);
}

CUresult destroy(Request& request, CUresult (*end)(CUcontext), CUcontext context) {
  CUresult result = CUDA_SUCCESS;
  with_mirrors_held(request.worker(), request.subject(),
                    [&] { return (result = end(context)) == CUDA_SUCCESS; });
  if (result == CUDA_SUCCESS && request.subject() != 0) {
    request.end_object();  // before any lane looks it up again
    forget_contents(request.worker(), request.subject());
  }
  return result;
}

}  // namespace

void forget_contents(Worker& worker, HandleId context) {
  worker.handles.erase_contents(context);
  worker.parts.forget(context);
  worker.downloads.forget(context);
  worker.staging.forget(context);
  if (worker.mapped_regions) worker.mapped_regions->forget(context);
  if (worker.gpu_direct) worker.gpu_direct->forget(context);
  ++worker.context_changes;
}

CUresult by_hand::rgpuPrimaryRetain(Request& request, CUdevice device, cuuint64_t id) {
  CUcontext context = nullptr;
  if (const CUresult result = request.driver().cuDevicePrimaryCtxRetain(&context, device))
    return result;
  request.worker().handles.bind(id, Kind::kContext, context, 0, 0);
  if (add_retains(request.worker(), device, 1) == 1) prepare_staging(request, context, id);
  ++request.worker().context_changes;
  return CUDA_SUCCESS;
}

CUresult by_hand::rgpuPrimaryRelease(Request& request, CUdevice device, cuuint64_t id, int reset,
                                     int* active) {
  const Driver& driver = request.driver();
  const auto release =
      reset != 0 ? driver.cuDevicePrimaryCtxReset_v2 : driver.cuDevicePrimaryCtxRelease_v2;
  CUresult result = CUDA_SUCCESS;
  bool gone = false;
  // Other threads go on using the managed memory of a context that stays.
  const bool stays = add_retains(request.worker(), device, reset != 0 ? INT_MIN : -1) > 0;
  with_mirrors_held(request.worker(), stays ? 0 : id, [&] {
    unsigned flags = 0;
    result = release(device);
    if (result == CUDA_SUCCESS)
      result = driver.cuDevicePrimaryCtxGetState(device, &flags, &required(active));
    return gone = result == CUDA_SUCCESS && (reset != 0 || *active == 0);
  });
  if (id != 0 && gone) forget_contents(request.worker(), id);
  return result;
}

// The stack of contexts is the client's; a lane has only a current one.
CUresult by_hand::cuCtxCreate_v2(Request& request, CUcontext* pctx, unsigned int flags,
                                 CUdevice dev) {
  if (const CUresult result = request.driver().cuCtxCreate_v2(pctx, flags, dev)) return result;
  if (pctx != nullptr) prepare_staging(request, *pctx, request.created());
  CUcontext popped = nullptr;
  return request.driver().cuCtxPopCurrent_v2(&popped);
}

CUresult by_hand::cuCtxDestroy_v2(Request& request, CUcontext ctx) {
  return destroy(request, request.driver().cuCtxDestroy_v2, ctx);
}

CUresult by_hand::cuCtxDetach(Request& request, CUcontext ctx) {
  return destroy(request, request.driver().cuCtxDetach, ctx);
}

}  // namespace rgpu::worker
