#include "client/call/primary_context.hpp"

#include <set>

#include "generated/shim_calls.hpp"

namespace rgpu::client {
namespace {

struct RetainedByLibraries : Part {
  std::set<CUdevice> devices;
};

}  // namespace

HandleId primary_context(Session& session, CUdevice ordinal) {
  HandleId& id = session.device(ordinal)->primary;
  if (session.find<Context>(id) == nullptr) {
    auto& context = static_cast<Context&>(session.create(Kind::kContext));
    context.device = ordinal;
    context.active = false;
    id = context.id;
  }
  return id;
}

void adopt_primary_context(Call& call, CUdevice device) {
  CUcontext context = nullptr;
  if (shim::by_hand::cuDevicePrimaryCtxRetain(call, &context, device) != CUDA_SUCCESS) return;
  if (!call.session().parts.get<RetainedByLibraries>().devices.insert(device).second) {
    shim::by_hand::cuDevicePrimaryCtxRelease_v2(call, device);
  }
  shim::by_hand::cuCtxSetCurrent(call, context);
  call.act_in(id_of(context));
}

}  // namespace rgpu::client
