// Elapsed times that come with the reply to a wait, before the program asks for them. CUDA gives
// only differences, as floats, so the worker sends each event's distance from the one before it.
#pragma once

#include <optional>

#include "client/call/call.hpp"

namespace rgpu::client {

// Null if the event is gone, or has been recorded again.
inline Event* find_record(const Session& session, const auto& record) RGPU_LOCKED {
  auto* event = session.find<Event>(record.event);
  return event != nullptr && event->record == record.number && !event->is_untracked ? event
                                                                                    : nullptr;
}

// This thread has recorded the event, outside a capture.
void expect_event_time(Call& call, const Event& event);

// Before a call that waits for the device.
void order_event_times(Call& call);
inline void ask_for_event_times(Call& call) {
  if (!call.thread().untimed.empty()) order_event_times(call);
}

void take_event_times(Session& session, Reader times) RGPU_LOCKED;

// Empty unless it is within a microsecond of what the driver would say.
std::optional<float> known_elapsed_time(const Event& start, const Event& end);

}  // namespace rgpu::client
