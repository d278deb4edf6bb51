// Events whose completion or time the client wants without asking.

#include "generated/worker_calls.hpp"
#include "server/worker/api/driver/memory/staged.hpp"
#include "server/worker/dispatch/relaxed_capture.hpp"

namespace rgpu::worker {

// The flag is written ahead of the event, so whatever follows the event finds the flag set.
CUresult by_hand::rgpuRecordAndWatch(Request& request, CUevent event, CUstream stream,
                                     cuuint64_t number) {
  Worker& worker = request.worker();
  const EventRecord record{request.subject(), number};
  Block block;
  bool is_marked = false;
  if (!config().distrusts_flags) {
    const RelaxedCapture relaxed(request.driver(), worker.has_captured);
    is_marked = mark_stream(request, stream, block) == CUDA_SUCCESS;
  }
  const CUresult result = request.driver().cuEventRecord(event, stream);
  if (is_marked) {
    worker.downloads.add_record(record, std::move(block));
  } else {
    worker.link.send({FrameType::kRecordUnwatched, bytes_of(record)}, request.audience());
  }
  return result;
}

CUresult by_hand::rgpuTimeEvents(Request& request, const rgpuEventRecord* records, size_t count) {
  request.lane().events_to_time = {{&required(records), records + count}, request.serial()};
  return CUDA_SUCCESS;
}

CUresult by_hand::cuEventDestroy_v2(Request& request, CUevent hEvent) {
  return request.worker().event_timer.destroy(request.driver(), hEvent, request.subject());
}

}  // namespace rgpu::worker
