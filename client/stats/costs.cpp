#include "client/stats/costs.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <functional>

namespace rgpu::client {
namespace {

// Null if there is no room.
Costs::Row* row_for(Costs& costs, std::string_view call, Why why) {
  using Row = Costs::Row;
  call = call.substr(0, sizeof(Row::call) - 1);
  const std::size_t hash = std::hash<std::string_view>{}(call) + static_cast<std::size_t>(why);
  for (std::size_t probe = 0; probe < costs.rows.size(); ++probe) {
    Row& row = costs.rows[(hash + probe) % costs.rows.size()];
    Row::State state = Row::kFree;
    if (row.state.compare_exchange_strong(state, Row::kTaken)) {
      row.why = why;
      call.copy(row.call.data(), call.size());
      row.state = Row::kNamed;
      return &row;
    }
    if (state == Row::kNamed && row.why == why && call == row.call.data()) return &row;
  }
  return nullptr;
}

}  // namespace

const char* words_for(Why why) {
  constexpr std::array kWords{"it needs the server's answer",
                              "it waits for the device, or asks how far that is",
                              "the first time with these arguments",
                              "only the driver can check its arguments",
                              "a stream is being captured",
                              "a kernel has faulted, or a deferred call failed",
                              "RGPU_SYNC is set, or CUDA_LAUNCH_BLOCKING",
                              "RGPU_NO_SHORTCUT names its kind",
                              "no round trip: it sent bytes, or the queue was full",
                              "no round trip: it compared host memory",
                              "the link was broken"};
  return static_cast<std::size_t>(why) < kWords.size() ? kWords[static_cast<std::size_t>(why)] : "";
}

void Costs::add(std::string_view call, Why why, Clock::time_point began,
                Clock::duration on_server) {
  constexpr std::chrono::nanoseconds kUnit{1};
  const Clock::duration waited = Clock::now() - began;
  const std::uint64_t server = std::min(on_server, waited) / kUnit;
  const std::uint64_t link = waited / kUnit - server;
  Row* row = row_for(*this, call, why);
  if (row == nullptr) return;
  ++row->count;
  row->link_ns += link;
  row->server_ns += server;
  if (!keeps_events) return;
  if (const std::uint64_t index = events_added++; index < events.size()) {
    Event& event = events[index];
    event.start_ns = began.time_since_epoch() / kUnit;
    event.link_ns = link;
    event.server_ns = server;
    event.process = getpid();
    event.thread = static_cast<std::int32_t>(syscall(SYS_gettid));
    event.row = row - rows.data() + 1;
  }
}

}  // namespace rgpu::client
