// Streams, events and host functions.
#include <algorithm>

#include "server/cpu_device/call.hpp"

using namespace rgpu::cpu;

namespace {

std::shared_ptr<Event> event_of(Call& call, CUevent handle) {
  auto event = call.driver.events.at(handle);
  require_no_fault(*event->context);
  return event;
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
    require_no_fault(*call.driver.streams.at(handle)->context);
    call.driver.streams.remove(handle);
  });
}

CUresult cuStreamSynchronize(CUstream handle) {
  return api([&](Call& call) {
    const auto stream = call.live_stream(handle);
    call.wait(work_ahead_of(stream));
    require_no_fault(*stream->context);
  });
}

CUresult cuStreamQuery(CUstream handle) {
  return api([&](Call& call) {
    return work_ahead_of(call.stream(handle)).empty() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
  });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  return api([&](Call& call) {
    require(flags <= CU_EVENT_WAIT_EXTERNAL);
    require(flags == CU_EVENT_WAIT_DEFAULT, CUDA_ERROR_ILLEGAL_STATE);  // only valid in a capture
    call.submit(call.stream(stream), {nullptr, {call.driver.events.at(event)->marker}});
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
    out(context) = reinterpret_cast<CUcontext>(call.live_stream(handle)->context.get());
    if (green != nullptr) *green = nullptr;
  });
}

CUresult cuStreamGetCtx(CUstream handle, CUcontext* context) {
  return cuStreamGetCtx_v2(handle, context, nullptr);
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus* status) {
  return api([&](Call& call) {
    call.live_stream(handle);
    out(status) = CU_STREAM_CAPTURE_STATUS_NONE;
  });
}

CUresult cuStreamWriteValue32_v2(CUstream handle, CUdeviceptr address, cuuint32_t value,
                                 unsigned flags) {
  return api([&](Call& call) {
    const auto stream = call.stream(handle);
    const auto region = call.driver.memory.find(address);
    require(region && region->holds(address, sizeof value) && address % sizeof value == 0 &&
            flags <= CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER);
    call.submit(stream, {[=] {
                  std::atomic_ref(*reinterpret_cast<cuuint32_t*>(region->at(address)))
                      .store(value, std::memory_order_release);
                }});
  });
}

CUresult cuLaunchHostFunc(CUstream handle, CUhostFn function, void* data) {
  return api([&](Call& call) {
    const auto stream = call.stream(handle);
    require(function != nullptr);
    call.submit(stream, {[=, context = stream->context] {
                  const std::lock_guard turn(context->host_function_turn);
                  function(data);
                }});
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
    event->context = call.context();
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
    require(event->context == stream->context, CUDA_ERROR_INVALID_HANDLE);
    require(flags <= CU_EVENT_RECORD_EXTERNAL);
    require(flags == CU_EVENT_RECORD_DEFAULT, CUDA_ERROR_ILLEGAL_STATE);  // only valid in a capture
    const auto time = std::make_shared<std::chrono::steady_clock::time_point>();
    event->marker = call.submit(stream, {[time] { *time = std::chrono::steady_clock::now(); }});
    event->time = time;
  });
}

CUresult cuEventRecord(CUevent handle, CUstream stream) {
  return cuEventRecordWithFlags(handle, stream, CU_EVENT_RECORD_DEFAULT);
}

CUresult cuEventQuery(CUevent handle) {
  return api([&](Call& call) {
    return reached({event_of(call, handle)->marker}) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
  });
}

CUresult cuEventSynchronize(CUevent handle) {
  return api([&](Call& call) {
    const auto event = call.driver.events.at(handle);
    call.wait({event->marker});
    require_no_fault(*event->context);
  });
}

CUresult cuEventElapsedTime_v2(float* milliseconds, CUevent start_handle, CUevent end_handle) {
  return api([&](Call& call) {
    require(milliseconds != nullptr);
    const auto start = event_of(call, start_handle);
    const auto end = event_of(call, end_handle);
    require(start->time && end->time && start->context == end->context &&
                ((start->flags | end->flags) & CU_EVENT_DISABLE_TIMING) == 0,
            CUDA_ERROR_INVALID_HANDLE);
    require(reached({start->marker, end->marker}), CUDA_ERROR_NOT_READY);
    *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
  });
}
