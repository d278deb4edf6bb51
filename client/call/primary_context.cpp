#include "client/call/primary_context.hpp"

#include <set>

#include "generated/shim_calls.hpp"

namespace rgpu::shim {
namespace {

struct RetainedByLibraries : Part {
  std::set<CUdevice> devices;
};

}  // namespace

void adopt_primary_context(Call& call, CUdevice device) {
  CUcontext context = nullptr;
  if (by_hand::cuDevicePrimaryCtxRetain(call, &context, device) != CUDA_SUCCESS) return;
  if (!call.session().parts.get<RetainedByLibraries>().devices.insert(device).second) {
    by_hand::cuDevicePrimaryCtxRelease_v2(call, device);
  }
  by_hand::cuCtxSetCurrent(call, context);
  call.act_in(name_of(context));
}

}  // namespace rgpu::shim
