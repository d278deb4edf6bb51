// Host functions run in the client, while the worker holds their stream.

#include "client/memory/coherence.hpp"
#include "generated/graphs/shim_calls.hpp"
#include "proto/api/driver/errors.hpp"
#include "shim/driver/graphs/nodes.hpp"

namespace rgpu::shim {
namespace {

// A function is not to see the results of a deferred call that has failed.
HostWork::Function heeding_failures(Call& call, CUstream stream, HostWork::Function function) {
  Session& session = call.session();
  const StreamView view = call.stream(stream);
  return [&session, context = view ? home_of(session.handles, view.context->id) : 0,
          serial = session.client.serial(),
          function = std::move(function)](std::optional<int> status) {
    if (status) {
      const Lock lock(session.client.connection().mutex());
      if (const CUresult late = session.errors.check_before(context, serial)) status = late;
    }
    function(status);
  };
}

CUresult enqueue(Call& call, CUstream stream, rgpuHostCallKind kind, HostWork::Function function) {
  if (const StreamView view = call.stream(stream)) call.touch(view.context->id);
  if (call.is_lost()) return kLinkLost;
  if (const CUresult late = call.session().errors.check(call.used_contexts())) return late;
  const Ticket ticket =
      call.host_work().expect_function(heeding_failures(call, stream, std::move(function)));
  if (const StreamView view = call.stream(stream)) view.add_work(ticket);
  const CUresult result = remote::rgpuHostCall(call, stream, ticket, kind);
  if (result != CUDA_SUCCESS) call.host_work().cancel(call.lock(), ticket);
  return result;
}

}  // namespace

// After an error a host function is not called, but a callback is, with that error (cuda.h).
CUresult by_hand::cuLaunchHostFunc(Call& call, CUstream hStream, CUhostFn fn, void* userData) {
  if (fn == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (is_capturing(call, hStream))
    return remote::rgpuCaptureHostCall(call, hStream, keep_host_function(call, fn, userData));
  return enqueue(call, hStream, RGPU_HOST_FUNCTION, [fn, userData](std::optional<int> status) {
    if (status == CUDA_SUCCESS) fn(userData);
  });
}

CUresult by_hand::cuStreamAddCallback(Call& call, CUstream hStream, CUstreamCallback callback,
                                      void* userData, unsigned int flags) {
  if (callback == nullptr || flags != 0) return CUDA_ERROR_INVALID_VALUE;
  return enqueue(call, hStream, RGPU_STREAM_CALLBACK, [=](std::optional<int> status) {
    callback(hStream, static_cast<CUresult>(status.value_or(kLinkLost)), userData);
  });
}

}  // namespace rgpu::shim
