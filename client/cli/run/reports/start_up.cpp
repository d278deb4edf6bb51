#include "client/cli/run/reports/start_up.hpp"

#include <algorithm>
#include <span>
#include <vector>

namespace rgpu::cli {
namespace {

using client::Costs;
using client::Why;

// A program is steady once it has waited this often without setting anything up.
constexpr int kSteadyWaits = 16;

struct RowFacts {
  Waiter waiter;
  bool is_set_up = sets_up(waiter);
  bool is_own = is_own_wait(waiter);
};

struct Wait {
  const Costs::Event* event;
  const RowFacts* row;
};

// Frameworks upload their weights, with many waits, before they load most of their kernels, and
// may load a few more much later. So the search begins where half of the setting up is done.
// Start-up includes the step that last set something up.
std::size_t length_of_start_up(std::span<const Wait> waits) {
  const auto is_set_up = [](const Wait& wait) { return wait.row->is_set_up; };
  auto to_skip = (std::ranges::count_if(waits, is_set_up) + 1) / 2;
  std::size_t length = 0;
  int own_waits = 0;
  for (std::size_t at = 0; at < waits.size() && own_waits < kSteadyWaits; ++at) {
    if (is_set_up(waits[at])) {
      own_waits = 0;
      --to_skip;
    }
    if (own_waits == 0) length = at + 1;
    if (to_skip <= 0 && waits[at].row->is_own) ++own_waits;
  }
  return length;
}

}  // namespace

bool sets_up(const Waiter& waiter) {
  return waiter.is_named({"cuInit", "CtxRetain", "CtxCreate", "ModuleLoad", "LibraryLoad", "cuLink",
                          "GetFunction", "GetKernel", "deserializeCudaEngine", "buildSerialized",
                          "createExecutionContext"});
}

bool polls(const Waiter& waiter) {
  return waiter.is_named({"StreamQuery", "EventQuery", "ElapsedTime"});
}

bool is_own_wait(const Waiter& waiter) {
  return (waiter.why == Why::kDevice && !polls(waiter)) || waiter.is_named({"::executeV2"});
}

StartUp start_up_of(const Costs& costs) {
  std::map<const Costs::Row*, RowFacts> rows;
  std::map<std::int32_t, std::vector<Wait>> by_process;
  for_each_event(costs, [&](const Costs::Event& event, const Costs::Row& row) {
    auto known = rows.find(&row);
    if (known == rows.end()) known = rows.emplace(&row, RowFacts{{call_of(row), row.why}}).first;
    by_process[event.process].push_back({&event, &known->second});
  });
  StartUp start_up;
  for (const auto& [process, waits] : by_process) {
    for (const auto& [event, row] : std::span(waits).first(length_of_start_up(waits))) {
      start_up.waits[row->waiter] += {1, event->link_ns, event->server_ns};
      start_up.end_ns =
          std::max(start_up.end_ns, event->start_ns + event->link_ns + event->server_ns);
    }
  }
  return start_up;
}

}  // namespace rgpu::cli
