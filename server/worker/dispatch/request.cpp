#include "server/worker/dispatch/request.hpp"

#include "proto/api/driver/errors.hpp"

namespace rgpu::worker {
namespace {

CUresult run(Worker& worker, LaneState& lane, Command& command) {
  Request request(worker, lane, command);
  CUresult result = CUDA_SUCCESS;
  try {
    result = serve(request);
  } catch (const Rejection& rejection) {
    result = rejection.result;
  }
  tally().frees_follow.store((command.header.hints & kFreesFollow) != 0, std::memory_order_relaxed);
  return result == CUDA_SUCCESS ? result : request.failed(result);
}

// The driver itself goes on reporting a kernel's fault, and a capture that is spoilt says so at its
// end. Any other failure is the client's to keep.
void note_failure(Worker& worker, LaneState& lane, const Command& command, CUresult result) {
  const CommandHeader& header = command.header;
  if (lane.has_failed_in(header.context) || result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
      is_sticky(worker.driver->cuStreamQuery(nullptr))) {
    return;
  }
  lane.failed_context = header.context;
  const FailedCommand failed{header.context, command.serial, header.origin, result};
  worker.link.send({FrameType::kFailed, bytes_of(failed)}, Audience::kNobody);
}

void run_deferred(Worker& worker, LaneState& lane, Command& command) {
  if (const CUresult result = run(worker, lane, command))
    note_failure(worker, lane, command, result);
  if (lane.bytes_run - lane.bytes_credited >= kLaneWindow / 8) {
    lane.bytes_credited = lane.bytes_run;
    worker.link.send_side(
        {FrameType::kCredit, bytes_of(Credit{command.header.lane, lane.bytes_run})});
  }
}

void run_and_reply(Worker& worker, LaneState& lane, Command& command) {
  Reply reply{.lane = command.header.lane};
  const bool is_timed = (command.header.hints & kIsTimed) != 0;
  Stopwatch& stopwatch = worker.link.stopwatch();
  const Stopwatch::Start start = is_timed ? stopwatch.start() : Stopwatch::Start{};
  lane.reply.extend(sizeof reply);
  reply.result = run(worker, lane, command);
  std::memcpy(lane.reply.data(), &reply, sizeof reply);
  lane.bytes_credited = lane.bytes_run;
  lane.staged_since_reply = 0;
  // Read before settling, and sent after it, since a time shows its event to be done.
  std::vector<EventTime> times;
  if (!lane.events_to_time.records.empty())
    times = worker.event_timer.read(*worker.driver, lane.events_to_time);
  if (lane.settling || worker.has_blocking_launches) {
    worker.settle(Audience::kWaitingCall);
  } else {
    worker.output.send_errors(Audience::kWaitingCall);
    worker.downloads.deliver_finished(Audience::kWaitingCall);
  }
  if (!times.empty()) {
    worker.link.send({FrameType::kEventTimes, std::as_bytes(std::span(times))},
                     Audience::kWaitingCall);
  }
  if (is_timed) {
    const Timing timing{command.header.lane, stopwatch.busy_since(start)};
    worker.link.send({FrameType::kTiming, bytes_of(timing)}, Audience::kWaitingCall);
  }
  worker.link.send({FrameType::kReply, lane.reply.bytes()}, Audience::kWaitingCall);
}

}  // namespace

void execute(Worker& worker, LaneState& lane, Command& command) {
  lane.reply.clear();
  lane.outputs.clear();
  lane.settling = false;
  lane.bytes_run += command.size();
  if (command.header.waits != 0) {
    ++tally().waiting_calls;
    run_and_reply(worker, lane, command);
    --tally().waiting_calls;
  } else {
    run_deferred(worker, lane, command);
  }
}

void* Request::resolve(Kind kind) {
  const auto id = in_.get<HandleId>();
  if (subject_ == 0) subject_ = id;
  return look_up(id, kind);
}

// Where the driver takes a kernel in place of a function, it tells them apart by itself.
void* Request::look_up(HandleId id, Kind kind) {
  if (id == 0 || (kind == Kind::kStream && is_default_stream(id))) {
    return reinterpret_cast<void*>(id);
  }
  void* handle = worker_.handles.find(id, kind);
  if (handle == nullptr && kind == Kind::kFunction)
    handle = worker_.handles.find(id, Kind::kKernel);
  if (handle == nullptr && stale_ == CUDA_SUCCESS) stale_ = facts_of(kind).stale_error;
  return handle;
}

HandleId Request::identify(Kind kind, void* handle, HandleId owner) {
  if (kind == Kind::kStream && is_default_stream(id_of(handle))) return id_of(handle);
  return worker_.handles.identify(
      kind, handle, header().context, owner, [this](const Naming& naming) {
        worker_.link.send({FrameType::kNaming, bytes_of(naming)}, audience());
      });
}

std::size_t Request::count_of(std::size_t element) {
  const auto count = in_.get<std::uint32_t>();
  if (count > kMaxArrayBytes / element) throw ProtocolError("an array is over its limit");
  return count;
}

const char* Request::string() {
  const std::string_view letters = as_text(in_.take_sized());
  if (letters.empty()) return nullptr;
  if (letters.back() != '\0') throw ProtocolError("a string has no end");
  return letters.data();
}

rgpuBytes Request::bytes() {
  const Bytes bytes = in_.take_sized();
  return {bytes.data(), bytes.size()};
}

rgpuBulk Request::bulk() {
  Bytes bytes = in_.take_sized();
  if (command_.bulk) bytes = command_.bulk.bytes();
  return {bytes.data(), bytes.size()};
}

CUresult Request::decoded() {
  if (!in_.done()) throw ProtocolError("a command is longer than its arguments");
  if (stale_ != CUDA_SUCCESS) return stale_;
  const std::uint64_t changes = worker_.context_changes;
  if (changes != lane_.context_changes) lane_.failed_context = 0;
  // It would work on missing results, or wait for ever for what the failed call was to do.
  if ((header().hints & kNeedsResults) != 0 && lane_.has_failed_in(header().context))
    return kDeferredError;
  if (header().context == lane_.context && changes == lane_.context_changes) return CUDA_SUCCESS;

  auto* context = static_cast<CUcontext>(worker_.handles.find(header().context, Kind::kContext));
  if (driver().cuCtxSetCurrent(context) != CUDA_SUCCESS) {
    context = nullptr;
    driver().cuCtxSetCurrent(nullptr);
  }
  lane_.context = header().context;
  lane_.context_is_gone = context == nullptr && header().context != 0;
  lane_.context_changes = changes;
  return CUDA_SUCCESS;
}

CUresult Request::failed(CUresult result) {
  if (ticket_ != 0 && header().waits == 0) {
    worker_.link.send({FrameType::kDropped, bytes_of(ticket_)}, Audience::kNobody);
  }
  const bool needed_context = result == CUDA_ERROR_INVALID_CONTEXT && stale_ == CUDA_SUCCESS;
  return needed_context && lane_.context_is_gone ? CUDA_ERROR_CONTEXT_IS_DESTROYED : result;
}

void Request::give(const Text& text) {
  if (!text.wanted) return;
  const std::size_t capacity = std::max(text.capacity, 0);
  lane_.reply.put_sized(
      bytes_at(text.letters.data(), std::min(capacity, std::strlen(text.letters.data()) + 1)));
}

}  // namespace rgpu::worker
