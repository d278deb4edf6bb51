// Streams.

#include "client/call/events.hpp"
#include "client/call/waits/captures.hpp"
#include "client/call/waits/idle.hpp"
#include "client/memory/coherence.hpp"
#include "client/memory/spare/spare_memory.hpp"
#include "generated/shim_calls.hpp"

namespace rgpu::shim {
namespace {

CUresult after_create(Call& call, const CUstream* handle, unsigned flags, CUresult result) {
  if (result != CUDA_SUCCESS || handle == nullptr) return result;
  if (auto* stream = call.session().find<Stream>(*handle)) {
    stream->blocking = (flags & CU_STREAM_NON_BLOCKING) == 0;
  }
  return CUDA_SUCCESS;
}

// Success from either of these means that all the stream's earlier work is done.
CUresult learn_progress(Call& call, CUstream stream,
                        CUresult (*ask)(Call&, CUstream, const Terms&)) {
  const std::uint64_t before = call.session().client.serial();
  if (!is_idle(call, call.stream(stream)) || !may_skip_wait(call, Shortcut::kIdle)) {
    if (const CUresult result = ask(call, stream, {.drains = true})) return result;
  }
  call.note_finished(stream, before);
  return CUDA_SUCCESS;
}

// A stream may wait for an event of its own capture, and joins the capture if it is in none. Only
// the driver knows what else a wait does to a capture.
bool may_follow_in_capture(const Call& call, const StreamView& stream, std::uint64_t capture) {
  const std::uint64_t own = (*stream.timeline)->capture;
  return active_capture(call, capture) != nullptr &&
         (own == capture || call.session().captures.size() == 1);
}

}  // namespace

CUresult by_hand::cuStreamCreate(Call& call, CUstream* phStream, unsigned int Flags) {
  return after_create(call, phStream, Flags, remote::cuStreamCreate(call, phStream, Flags));
}

// A priority outside the range is clamped, so any is accepted.
CUresult by_hand::cuStreamCreateWithPriority(Call& call, CUstream* phStream, unsigned int flags,
                                             int priority) {
  return after_create(call, phStream, flags,
                      remote::cuStreamCreateWithPriority(call, phStream, flags, priority));
}

CUresult by_hand::cuStreamSynchronize(Call& call, CUstream hStream) {
  give_back_at_wait(call);
  return learn_progress(call, hStream, remote::cuStreamSynchronize);
}

CUresult by_hand::cuStreamQuery(Call& call, CUstream hStream) {
  return learn_progress(call, hStream, remote::cuStreamQuery);
}

CUresult by_hand::cuStreamWaitEvent(Call& call, CUstream hStream, CUevent hEvent,
                                    unsigned int Flags) {
  const auto* event = call.session().find<Event>(hEvent);
  const StreamView view = call.stream(hStream);
  if (!view || event == nullptr) return remote::cuStreamWaitEvent(call, hStream, hEvent, Flags);
  view.add_work(hold_before(call, *event));
  const bool is_shared = event->is_shared;
  if (is_shared) call.hold(view, Holds::Cause::kWait);
  const std::uint64_t capture = event->capture;
  const bool is_sure = event->latest == Event::kCaptured
                           ? may_follow_in_capture(call, view, capture)
                           : call.session().captures.empty();
  // A capture that has forked may fail at its end.
  for (Capture& each : call.session().captures) each.is_plain = false;
  const std::shared_ptr<Timeline> joining =
      capture != 0 && Flags == CU_EVENT_WAIT_DEFAULT ? *view.timeline : nullptr;
  if (const CUresult result =
          remote::cuStreamWaitEvent(call, hStream, hEvent, Flags, wait_if(!is_sure)))
    return result;
  if (joining && active_capture(call, capture) != nullptr) joining->capture = capture;
  return is_shared ? publish_in_order(call, hStream) : CUDA_SUCCESS;
}

CUresult by_hand::cuStreamIsCapturing(Call& call, CUstream hStream,
                                      CUstreamCaptureStatus* captureStatus) {
  if (call.may_answer() && call.session().captures.empty() && call.stream(hStream)) {
    return answer(captureStatus, CU_STREAM_CAPTURE_STATUS_NONE);
  }
  if (active_capture_of(call, hStream) != nullptr)
    return answer(captureStatus, CU_STREAM_CAPTURE_STATUS_ACTIVE);
  return remote::cuStreamIsCapturing(call, hStream, captureStatus);
}

CUresult by_hand::cuStreamGetCtx(Call& call, CUstream hStream, CUcontext* pctx) {
  if (const CUresult result = call.check_stream(hStream)) return result;
  return answer(pctx, reinterpret_cast<CUcontext>(call.stream(hStream).context->id));
}

CUresult by_hand::cuStreamGetCtx_v2(Call& call, CUstream hStream, CUcontext* pCtx,
                                    CUgreenCtx* pGreenCtx) {
  if (const CUresult result = call.check_stream(hStream)) return result;
  const Context& context = *call.stream(hStream).context;
  if (pGreenCtx != nullptr) *pGreenCtx = as_handle<CUgreenCtx>(context.green);
  if (pCtx == nullptr && pGreenCtx != nullptr) return CUDA_SUCCESS;
  return answer(pCtx, as_handle<CUcontext>(home_of(call.session().handles, context.id)));
}

CUresult by_hand::cuStreamGetDevice(Call& call, CUstream hStream, CUdevice* device) {
  if (const CUresult result = call.check_stream(hStream)) return result;
  return answer(device, call.stream(hStream).context->device);
}

}  // namespace rgpu::shim
