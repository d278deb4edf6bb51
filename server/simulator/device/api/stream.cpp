// Streams, events and host functions.
#include <algorithm>

#include "server/simulator/device/graphs/capture.hpp"
#include "server/simulator/device/graphs/sequence.hpp"
#include "server/simulator/device/memory/shared_events.hpp"

using namespace rgpu::cpu;

namespace {

std::shared_ptr<Event> event_of(Call& call, CUevent handle) {
  auto event = call.driver.events.at(handle);
  require_no_fault(*event->context);
  return event;
}

// Looking at unfinished work is among the calls that a capture's mode may prohibit.
Markers observe(Call& call, const std::shared_ptr<Stream>& stream) {
  require_outside_capture(stream);
  require_safe_from_captures(call);
  return work_ahead_of(stream);
}

Markers observe(Call& call, const Event& event) {
  require_outside_capture(event);
  require_safe_from_captures(call);
  return {latest_record(event)};
}

}  // namespace

CUresult cuStreamCreateWithPriority(CUstream* handle, unsigned flags, int priority) {
  return api([&](Call& call) {
    const auto stream = call.new_stream(call.context(), flags);
    require(handle != nullptr && flags <= CU_STREAM_NON_BLOCKING);
    stream->priority = std::clamp(priority, kGreatestPriority, 0);
    *handle = call.driver.streams.add(stream);
  });
}

CUresult cuStreamCreate(CUstream* handle, unsigned flags) {
  return cuStreamCreateWithPriority(handle, flags, 0);
}

CUresult cuStreamDestroy_v2(CUstream handle) {
  return api([&](Call& call) {
    const auto stream = call.driver.streams.at(handle);
    require_no_fault(*stream->context);
    if (is_capturing(*stream)) {
      const auto sequence = stream->capture->sequence;
      if (stream == sequence->streams[0]) abandon(sequence);
    }
    call.driver.streams.remove(handle);
  });
}

CUresult cuStreamSynchronize(CUstream handle) {
  return api([&](Call& call) {
    const auto stream = call.live_stream(handle);
    call.wait(observe(call, stream));
    require_no_fault(*stream->context);
  });
}

CUresult cuStreamQuery(CUstream handle) {
  return api([&](Call& call) {
    return observe(call, call.stream(handle)).empty() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
  });
}

CUresult cuStreamWaitEvent(CUstream stream_handle, CUevent handle, unsigned flags) {
  return api([&](Call& call) {
    require(flags <= CU_EVENT_WAIT_EXTERNAL);
    const auto event = call.driver.events.at(handle);
    const auto stream = call.stream(stream_handle);
    require(flags == CU_EVENT_WAIT_DEFAULT || is_capturing(*stream), CUDA_ERROR_ILLEGAL_STATE);
    if (is_capturing(*stream) || event->capture) return capture_wait(call, stream, handle, flags);
    call.submit(stream, {nullptr, {latest_record(*event)}});
  });
}

CUresult cuStreamGetFlags(CUstream handle, unsigned* flags) {
  return api([&](Call& call) { out(flags) = call.live_stream(handle)->flags; });
}

CUresult cuStreamGetPriority(CUstream handle, int* priority) {
  return api([&](Call& call) { out(priority) = call.live_stream(handle)->priority; });
}

CUresult cuStreamGetId(CUstream handle, unsigned long long* id) {
  return api([&](Call& call) { out(id) = call.live_stream(handle)->id; });
}

CUresult cuStreamGetDevice(CUstream handle, CUdevice* device) {
  return api([&](Call& call) { out(device) = call.live_stream(handle)->context->device; });
}

CUresult cuStreamGetCtx_v2(CUstream handle, CUcontext* context, CUgreenCtx* green) {
  return api([&](Call& call) {
    const auto own = call.live_stream(handle)->context;
    out(context) = reinterpret_cast<CUcontext>(home_of(own).get());
    if (green != nullptr) *green = own->primary ? reinterpret_cast<CUgreenCtx>(own.get()) : nullptr;
  });
}

CUresult cuStreamGetCtx(CUstream handle, CUcontext* context) {
  return api([&](Call& call) {
    out(context) = reinterpret_cast<CUcontext>(call.live_stream(handle)->context.get());
  });
}

CUresult cuLaunchHostFunc(CUstream handle, CUhostFn function, void* data) {
  return api([&](Call& call) {
    const auto stream = call.stream(handle);
    require(function != nullptr);
    CUgraphNodeParams node = parameters_of_type(CU_GRAPH_NODE_TYPE_HOST);
    node.host.fn = function;
    node.host.userData = data;
    if (is_capturing(*stream)) return capture(call, *stream, node);
    call.submit(stream, {host_work(stream->context, function, data)});
  });
}

CUresult cuStreamAddCallback(CUstream handle, CUstreamCallback callback, void* data,
                             unsigned flags) {
  return api([&](Call& call) {
    const auto stream = call.stream(handle);
    require(callback != nullptr && flags == 0);
    auto work = [=, context = stream->context] {
      const std::lock_guard turn(context->host_function_turn);
      callback(handle, context->error, data);
    };
    call.submit(stream, {.work = work, .runs_after_fault = true});
  });
}

CUresult cuEventCreate(CUevent* handle, unsigned flags) {
  return api([&](Call& call) {
    const auto event = std::make_shared<Event>();
    event->context = home_of(call.context());
    event->flags = flags;
    require(handle != nullptr && flags < 2 * CU_EVENT_INTERPROCESS &&
            ((flags & CU_EVENT_INTERPROCESS) == 0 || (flags & CU_EVENT_DISABLE_TIMING) != 0));
    *handle = call.driver.events.add(event);
  });
}

CUresult cuEventDestroy_v2(CUevent handle) {
  return api([&](Call& call) {
    event_of(call, handle);
    call.driver.events.remove(handle);
  });
}

CUresult cuEventRecordWithFlags(CUevent handle, CUstream stream_handle, unsigned flags) {
  return api([&](Call& call) {
    const auto event = call.driver.events.at(handle);
    const auto stream = call.stream(stream_handle);
    require(event->context == home_of(stream->context), CUDA_ERROR_INVALID_HANDLE);
    require(flags <= CU_EVENT_RECORD_EXTERNAL);
    if (is_capturing(*stream)) return capture_record(call, *stream, handle, flags);
    require(flags == CU_EVENT_RECORD_DEFAULT, CUDA_ERROR_ILLEGAL_STATE);
    call.make_room(stream);
    record(*event, stream);
  });
}

CUresult cuEventRecord(CUevent handle, CUstream stream) {
  return cuEventRecordWithFlags(handle, stream, CU_EVENT_RECORD_DEFAULT);
}

CUresult cuCtxRecordEvent(CUcontext context_handle, CUevent handle) {
  return api([&](Call& call) {
    const auto context = call.context(context_handle);
    const auto event = call.driver.events.at(handle);
    require(event->context == home_of(context), CUDA_ERROR_INVALID_HANDLE);
    require_outside_capture(*context);
    record(*event, enqueue_after_all(context, {}).stream);
  });
}

CUresult cuCtxWaitEvent(CUcontext context_handle, CUevent handle) {
  return api([&](Call& call) {
    const auto context = call.context(context_handle);
    const auto event = call.driver.events.at(handle);
    if (event->capture && event->capture->sequence->graph) {
      invalidate(*event->capture->sequence, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    }
    require_outside_capture(*context);
    require_outside_capture(*event);
    context->awaited.push_back(latest_record(*event));
  });
}

CUresult cuEventQuery(CUevent handle) {
  return api([&](Call& call) {
    return reached(observe(call, *event_of(call, handle))) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
  });
}

CUresult cuEventSynchronize(CUevent handle) {
  return api([&](Call& call) {
    const auto event = call.driver.events.at(handle);
    call.wait(observe(call, *event));
    require_no_fault(*event->context);
  });
}

CUresult cuEventElapsedTime_v2(float* milliseconds, CUevent start_handle, CUevent end_handle) {
  return api([&](Call& call) {
    require(milliseconds != nullptr);
    const auto start = event_of(call, start_handle);
    const auto end = event_of(call, end_handle);
    require_outside_capture(*start);
    require_outside_capture(*end);
    require(start->time && end->time && start->context == end->context &&
                ((start->flags | end->flags) & CU_EVENT_DISABLE_TIMING) == 0,
            CUDA_ERROR_INVALID_HANDLE);
    require(reached({start->marker, end->marker}), CUDA_ERROR_NOT_READY);
    *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
  });
}
