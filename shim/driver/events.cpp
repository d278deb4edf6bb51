// Events. One that was recorded before work which is known to be done is done too, and says so
// without a round trip.

#include "client/call/events.hpp"
#include "client/memory/coherence.hpp"
#include "generated/shim_calls.hpp"

namespace rgpu::shim {
namespace {

// Other threads' commands can come in while the record waits, so its place among them is known
// only to lie between two serials.
template <class Send>
CUresult record(Call& call, CUevent handle, CUstream stream, Send send) {
  const std::uint64_t earliest = call.session().client.serial() + 1;
  if (const CUresult result = send()) return result;
  const bool captured = is_capturing(call, stream);
  auto* event = call.session().find<Event>(handle);
  if (const StreamView view = call.stream(stream); view && event != nullptr) {
    event->timeline = *view.timeline;
    event->latest = call.session().client.serial();
    event->proves = event->latest == earliest ? earliest : earliest - 1;
    event->after_hold = view.after_hold();
    if (captured) {
      event->latest = Event::kCaptured;
      event->proves = 0;
    }
  }
  return CUDA_SUCCESS;
}

bool is_known_done(const Call& call, const Event& event) {
  const auto* context = call.session().find<Context>(event.context);
  return !event.timeline || event.latest <= event.timeline->finished ||
         (context != nullptr && event.latest <= context->finished);
}

CUresult learn_progress(Call& call, CUevent handle, CUresult (*ask)(Call&, CUevent, const Terms&)) {
  const auto* event = call.session().find<Event>(handle);
  if (event == nullptr || event->is_untracked || !call.session().captures.empty())
    return ask(call, handle, {});
  if (call.may_answer() && is_known_done(call, *event)) return CUDA_SUCCESS;

  const std::shared_ptr<Timeline> timeline = event->timeline;
  const std::uint64_t proves = event->proves;
  const CUresult result = ask(call, handle, {});
  if (result == CUDA_SUCCESS && timeline) timeline->finished = std::max(timeline->finished, proves);
  return result;
}

}  // namespace

CUresult by_hand::cuEventRecord(Call& call, CUevent hEvent, CUstream hStream) {
  return record(call, hEvent, hStream,
                [&] { return remote::cuEventRecord(call, hEvent, hStream); });
}

CUresult by_hand::cuEventRecordWithFlags(Call& call, CUevent hEvent, CUstream hStream,
                                         unsigned int flags) {
  if (flags == CU_EVENT_RECORD_DEFAULT) return cuEventRecord(call, hEvent, hStream);
  lose_track(call, hEvent);
  return record(call, hEvent, hStream,
                [&] { return remote::cuEventRecordWithFlags(call, hEvent, hStream, flags); });
}

CUresult by_hand::cuEventQuery(Call& call, CUevent hEvent) {
  return learn_progress(call, hEvent, remote::cuEventQuery);
}

CUresult by_hand::cuEventSynchronize(Call& call, CUevent hEvent) {
  return learn_progress(call, hEvent, remote::cuEventSynchronize);
}

}  // namespace rgpu::shim
