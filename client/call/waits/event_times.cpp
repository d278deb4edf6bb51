#include "client/call/waits/event_times.hpp"

#include <cfloat>
#include <cmath>

#include "generated/shim_calls.hpp"

namespace rgpu::client {
namespace {

constexpr std::size_t kMostUntimed = 4096;

// Drops the records that need no time any more. The last that has one ties the next to its chain.
void drop_timed(Call& call) {
  Thread& thread = call.thread();
  std::erase_if(thread.untimed, [&](const rgpuEventRecord& record) {
    const Event* event = find_record(call.session(), record);
    if (event != nullptr && event->time.chain != 0) thread.last_timed = record;
    return event == nullptr || event->time.chain != 0;
  });
}

}  // namespace

void expect_event_time(Call& call, const Event& event) {
  std::vector<rgpuEventRecord>& untimed = call.thread().untimed;
  if (untimed.size() == 2 * kMostUntimed) {
    drop_timed(call);
    untimed.erase(untimed.begin(),
                  untimed.end() - std::min<std::ptrdiff_t>(std::ssize(untimed), kMostUntimed));
  }
  untimed.push_back({event.id, event.record});
}

// Only a thread's own records are sure to have reached the driver when its wait ends.
void order_event_times(Call& call) {
  const Session& session = call.session();
  drop_timed(call);
  if (!call.shortcuts().allow(Shortcut::kEvent) || !session.captures.empty() ||
      HostWork::in_function())
    return;
  std::vector<rgpuEventRecord> records;
  const auto add = [&](const rgpuEventRecord& record) {
    const Event* event = find_record(call.session(), record);
    if (event != nullptr && call.session().are_kin(event->context, call.context_id()))
      records.push_back(record);
  };
  add(call.thread().last_timed);
  std::ranges::for_each(call.thread().untimed, add);
  if (records.size() >= 2) remote::rgpuTimeEvents(call, records.data(), records.size());
}

// An event that has been recorded again may have had two times, so the chain breaks there.
void take_event_times(Session& session, Reader times) {
  Event::Time last;
  while (!times.done()) {
    const auto [record, step] = times.get<EventTime>();
    Event* event = find_record(session, record);
    if (event == nullptr) {
      last = {};
    } else if (last.chain != 0) {
      last = event->time = {last.chain, last.link + 1, last.milliseconds + step,
                            last.travelled + std::abs(step), static_cast<float>(step)};
    } else {
      if (event->time.chain == 0) event->time = {new_key_id()};
      last = event->time;
    }
  }
}

std::optional<float> known_elapsed_time(const Event& start, const Event& end) {
  constexpr double kMicrosecond = 1e-3;
  const Event::Time& from = start.time;
  const Event::Time& to = end.time;
  if (from.chain == 0 || from.chain != to.chain || start.is_untracked || end.is_untracked)
    return std::nullopt;
  if (to.link == from.link + 1) return to.step;
  if (std::abs(to.travelled - from.travelled) * FLT_EPSILON * 2 > kMicrosecond) return std::nullopt;
  return static_cast<float>(to.milliseconds - from.milliseconds);
}

}  // namespace rgpu::client
