// Events. One that was recorded before work which is known to be done is done too, and says so
// without a round trip. For a program that polls, the worker reports each completion.

#include "client/call/events.hpp"

#include <thread>

#include "client/call/entry.hpp"
#include "client/call/waits/captures.hpp"
#include "client/call/waits/event_times.hpp"
#include "client/call/waits/idle.hpp"
#include "client/memory/coherence.hpp"
#include "client/memory/spare/spare_memory.hpp"
#include "generated/shim_calls.hpp"

namespace rgpu::shim {
namespace {

using EventClock = std::chrono::steady_clock;

// Other threads' commands can come in while the record waits, so its place among them is known
// only to lie between two serials.
template <class Send>
CUresult record(Call& call, CUevent handle, CUstream stream, Send send) {
  Session& session = call.session();
  auto* event = session.find<Event>(handle);
  if (event != nullptr) event->renew();
  const std::uint64_t earliest = session.client.serial() + 1;
  const CUresult result = send(event);
  const bool captured = result == CUDA_SUCCESS && is_capturing(call, stream);
  const StreamView view = call.stream(stream);
  if ((event = session.find<Event>(handle)) == nullptr) return result;
  if (result != CUDA_SUCCESS || !view) {
    event->watch = Event::Watch::kNone;
    return result;
  }
  event->timeline = *view.timeline;
  event->latest = session.client.serial();
  event->proves = event->latest == earliest ? earliest : earliest - 1;
  event->after_hold = view.after_hold();
  if (captured) {
    const Capture* capture = active_capture_of(call, stream);
    event->latest = Event::kCaptured;
    event->proves = 0;
    event->capture = capture != nullptr ? capture->id : 0;
    return CUDA_SUCCESS;
  }
  if (event->latest == earliest) event->work = session.work;
  if (event->is_timed) expect_event_time(call, *event);
  return CUDA_SUCCESS;
}

// A watch costs the stream a write and the client a frame, so it is only for programs that poll.
CUresult send_record(Call& call, Event* event, CUevent handle, CUstream stream) {
  Session& session = call.session();
  if (!session.captures.empty()) {
    return remote::cuEventRecord(
        call, handle, stream, wait_if(active_capture_of(call, stream) == nullptr, Why::kCapture));
  }
  const StreamView view = call.stream(stream);
  if (session.records_to_watch == 0 || event == nullptr || event->is_untracked || !view ||
      view.context->id != call.context_id() || !call.shortcuts().allow(Shortcut::kEvent) ||
      !call.shortcuts().allow(Shortcut::kOther)) {
    return remote::cuEventRecord(call, handle, stream);
  }
  --session.records_to_watch;
  event->watch = Event::Watch::kPending;
  event->pending_at = EventClock::now();
  return remote::rgpuRecordAndWatch(call, handle, stream, event->record);
}

bool is_known_done(const Call& call, const Event& event) {
  const auto* context = call.session().find<Context>(event.context);
  return !event.timeline || event.latest <= event.timeline->finished ||
         (context != nullptr && event.latest <= context->finished);
}

// Null if only the driver can say how far it is.
Event* tracked_event(const Call& call, CUevent handle) {
  auto* event = call.session().find<Event>(handle);
  return event != nullptr && !event->is_untracked && call.session().captures.empty() ? event
                                                                                     : nullptr;
}

CUresult learn_progress(Call& call, CUevent handle, CUresult (*ask)(Call&, CUevent, const Terms&)) {
  const Event* event = tracked_event(call, handle);
  if (event == nullptr) return ask(call, handle, {});
  if (call.may_answer() && is_known_done(call, *event)) return CUDA_SUCCESS;

  const std::shared_ptr<Timeline> timeline = event->timeline;
  const std::uint64_t proves = event->proves;
  const std::uint64_t work = event->work;
  const CUresult result = ask(call, handle, {});
  if (result == CUDA_SUCCESS && timeline) {
    timeline->finished = std::max(timeline->finished, proves);
    timeline->idle_at = std::max(timeline->idle_at, work);
  }
  return result;
}

// The worker's reports are in order with replies, host functions and downloads in frames. The
// program must have no other way to learn how far the device is, nor mirrors that await a reply.
bool may_trust_watch(const Call& call) {
  Session& session = call.session();
  return call.shortcuts().allow(Shortcut::kEvent) && call.may_answer() && !call.is_lost() &&
         !HostWork::in_function() && !session.shares_memory &&
         !session.holds.any(Holds::Cause::kWrite) && !call.host_work().awaits_direct_download();
}

// "Not ready" is right until the program could know otherwise. After a fault no report comes, so
// the driver is asked again now and then, which costs nothing while the device is that far behind.
bool is_known_pending(const Call& call, const Event& event) {
  constexpr std::chrono::milliseconds kLongestSilence{100};
  return event.watch == Event::Watch::kPending && event.latest > call.session().skipped_wait &&
         EventClock::now() - event.pending_at < kLongestSilence;
}

// A loop of queries must let the record leave, and the report come in.
CUresult report_not_ready(Call& call, std::uint64_t serial) RGPU_LOCKED {
  const Uncancellable uncancellable;
  if (!call.session().client.stream().has_left(serial)) call.session().client.flush(call.lock());
  {
    const Unlocked unlocked(call.lock());
    std::this_thread::yield();
  }
  return CUDA_ERROR_NOT_READY;
}

}  // namespace

CUresult by_hand::cuEventCreate(Call& call, CUevent* phEvent, unsigned int Flags) {
  const CUresult result = remote::cuEventCreate(call, phEvent, Flags);
  if (auto* event = result == CUDA_SUCCESS && phEvent != nullptr
                        ? call.session().find<Event>(*phEvent)
                        : nullptr)
    event->is_timed = (Flags & CU_EVENT_DISABLE_TIMING) == 0;
  return result;
}

CUresult by_hand::cuEventRecord(Call& call, CUevent hEvent, CUstream hStream) {
  return record(call, hEvent, hStream,
                [&](Event* event) { return send_record(call, event, hEvent, hStream); });
}

CUresult by_hand::cuEventRecordWithFlags(Call& call, CUevent hEvent, CUstream hStream,
                                         unsigned int flags) {
  if (flags == CU_EVENT_RECORD_DEFAULT) return cuEventRecord(call, hEvent, hStream);
  lose_track(call, hEvent);
  const CUresult result = record(call, hEvent, hStream, [&](Event*) {
    return remote::cuEventRecordWithFlags(call, hEvent, hStream, flags);
  });
  // It is a node of the graph, and no place in the capture that a stream could join.
  if (auto* event = call.session().find<Event>(hEvent)) event->capture = 0;
  return result;
}

CUresult by_hand::cuEventQuery(Call& call, CUevent hEvent) {
  constexpr unsigned kRecordsForEachQuery = 256;
  const Event* event = tracked_event(call, hEvent);
  if (event != nullptr && !is_known_done(call, *event)) {
    call.session().records_to_watch = kRecordsForEachQuery;
    if (may_trust_watch(call)) {
      if (event->watch == Event::Watch::kDone && call.mirrors().empty()) return CUDA_SUCCESS;
      if (is_known_pending(call, *event)) return report_not_ready(call, event->latest);
    }
  }
  const CUresult result = learn_progress(call, hEvent, remote::cuEventQuery);
  if (auto* asked = call.session().find<Event>(hEvent);
      asked != nullptr && result == CUDA_ERROR_NOT_READY)
    asked->pending_at = EventClock::now();
  return result;
}

CUresult by_hand::cuEventSynchronize(Call& call, CUevent hEvent) {
  give_back_at_wait(call);
  return learn_progress(call, hEvent, remote::cuEventSynchronize);
}

CUresult by_hand::cuEventElapsedTime_v2(Call& call, float* pMilliseconds, CUevent hStart,
                                        CUevent hEnd) {
  const Event* start = tracked_event(call, hStart);
  const Event* end = tracked_event(call, hEnd);
  if (start != nullptr && end != nullptr && call.shortcuts().allow(Shortcut::kEvent) &&
      call.may_answer() && !call.is_lost() && !HostWork::in_function()) {
    if (const auto known = known_elapsed_time(*start, *end)) return answer(pMilliseconds, *known);
  }
  ask_for_event_times(call);
  const CUresult result = remote::cuEventElapsedTime_v2(call, pMilliseconds, hStart, hEnd);
  if (result != CUDA_ERROR_NOT_READY) return result;

  // A report comes when the work before the event is done, which is a moment before the event is.
  for (CUevent handle : {hStart, hEnd}) {
    const Event* event = tracked_event(call, handle);
    if (event == nullptr || (event->watch != Event::Watch::kDone && !is_known_done(call, *event)))
      return result;
    if (const CUresult failure = learn_progress(call, handle, remote::cuEventSynchronize))
      return failure;
  }
  return remote::cuEventElapsedTime_v2(call, pMilliseconds, hStart, hEnd);
}

}  // namespace rgpu::shim
