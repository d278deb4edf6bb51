#include "server/worker/dispatch/event_timer.hpp"

#include <utility>

namespace rgpu::worker {

std::vector<EventTime> EventTimer::read(const Driver& driver, Order& order) {
  const std::vector<rgpuEventRecord> records = std::exchange(order.records, {});
  std::vector<EventTime> times;
  const std::lock_guard lock(mutex_);
  if (last_capture_ > order.serial) return times;
  CUevent previous = nullptr;
  for (const auto [id, number] : records) {
    auto* event = static_cast<CUevent>(handles_.find(id, Kind::kEvent));
    float milliseconds = 0;
    if (event != nullptr &&
        driver.cuEventElapsedTime_v2(&milliseconds, previous != nullptr ? previous : event,
                                     event) == CUDA_SUCCESS) {
      times.push_back({{id, number}, milliseconds});
      previous = event;
    }
  }
  return times;
}

CUresult EventTimer::destroy(const Driver& driver, CUevent event, HandleId id) {
  const std::lock_guard lock(mutex_);
  const CUresult result = driver.cuEventDestroy_v2(event);
  if (result == CUDA_SUCCESS) handles_.erase(id);
  return result;
}

void EventTimer::note_capture(std::uint64_t serial) {
  const std::lock_guard lock(mutex_);
  last_capture_ = std::max(last_capture_, serial);
}

}  // namespace rgpu::worker
