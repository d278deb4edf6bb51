#include "client/cli/run/reports/cost_reports.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <nlohmann/json.hpp>

#include "proto/base/say.hpp"
#include "proto/base/text.hpp"
#include "proto/control/cli/status_views.hpp"
#include "proto/control/cli/words.hpp"

namespace rgpu::cli {
namespace {

using client::Costs;
using client::Why;

// The command could have written anything there.
std::string call_of(const Costs::Row& row) {
  std::string name(row.call.data(), strnlen(row.call.data(), row.call.size()));
  std::ranges::replace_if(
      name, [](char c) { return c < ' ' || c > '~' || c == '"' || c == '\\'; }, '?');
  return name;
}

std::string milliseconds(std::uint64_t nanoseconds) {
  const std::uint64_t count = nanoseconds / 1000;
  return text(count / 1000, ".", text(1000 + count % 1000).substr(1));
}

double in_microseconds(std::uint64_t nanoseconds) {
  return static_cast<double>(nanoseconds) / 1000;
}

struct Sum {
  void add(const Costs::Row& row) {
    count += row.count;
    link_ns += row.link_ns;
    server_ns += row.server_ns;
  }

  std::uint64_t count = 0;
  std::uint64_t link_ns = 0;
  std::uint64_t server_ns = 0;
};

}  // namespace

CostReports::CostReports(bool profiles, const std::string& trace)
    : profiles_(profiles), costs_(profiles ? "--profile" : "--trace") {
  if (!trace.empty()) trace_.emplace("--trace", trace);
  costs_->keeps_events = trace_.has_value();
}

void CostReports::write() {
  if (trace_) write_trace(*trace_);
  if (profiles_) print_profile();
}

// An outage is in the sum already, as far as calls have waited through it.
void CostReports::print_profile() const {
  std::map<std::pair<std::string, Why>, Sum> sums;
  Sum all;
  std::uint64_t round_trips = 0;
  for (const Costs::Row& row : costs_->rows) {
    if (row.state != Costs::Row::kNamed) continue;
    sums[{call_of(row), row.why}].add(row);
    if (row.why != Why::kOutage) all.add(row);
    if (row.why < Why::kSending) round_trips += row.count;
  }
  std::vector<std::pair<std::pair<std::string, Why>, Sum>> sorted(sums.begin(), sums.end());
  std::ranges::stable_sort(sorted, std::greater(),
                           [](const auto& row) { return row.second.link_ns; });
  control::Table table{{"link ms", "server ms", "count", "call", "why it waited"}};
  for (const auto& [key, sum] : sorted) {
    table.push_back({milliseconds(sum.link_ns), milliseconds(sum.server_ns), text(sum.count),
                     key.first, words_for(key.second)});
  }
  std::string lines = sorted.empty() ? "" : "\n" + control::aligned(table);
  if (lines.ends_with('\n')) lines.pop_back();
  say(text("in ", milliseconds((Costs::Clock::now() - began_) / std::chrono::nanoseconds(1)),
           " ms and ", control::counted(round_trips, "round trip"), ", calls waited ",
           milliseconds(all.link_ns), " ms for the link and ", milliseconds(all.server_ns),
           " ms for the server", lines));
}

// The Trace Event Format, whose times are in microseconds. There may be a million events, so they
// are written as they are made, from one object.
void CostReports::write_trace(ReportFile& file) const {
  constexpr std::size_t kPiece = 1 << 20;
  const std::uint64_t added = costs_->events_added;
  const std::uint64_t kept = std::min<std::uint64_t>(added, costs_->events.size());
  const std::uint64_t zero = began_.time_since_epoch() / std::chrono::nanoseconds(1);
  // A program can place its own times among the events, since their zero is given by its clock.
  std::string json = text(R"({"displayTimeUnit": "ns", "otherData": {"monotonic_start_ns": )", zero,
                          R"(}, "traceEvents": [)");
  const char* separator = "\n";
  control::Json entry{{"ph", "X"}};
  for (const Costs::Event& event : std::span(costs_->events).first(kept)) {
    const std::uint32_t index = event.row - 1;
    if (index >= costs_->rows.size()) continue;
    const Costs::Row& row = costs_->rows[index];
    entry["cat"] = row.why < Why::kSending ? "round trip" : "link";
    entry["name"] = call_of(row);
    entry["pid"] = event.process;
    entry["tid"] = event.thread;
    entry["ts"] = in_microseconds(event.start_ns - std::min(zero, event.start_ns));
    entry["dur"] = in_microseconds(event.link_ns + event.server_ns);
    entry["args"]["why"] = words_for(row.why);
    entry["args"]["link_us"] = in_microseconds(event.link_ns);
    entry["args"]["server_us"] = in_microseconds(event.server_ns);
    json += std::exchange(separator, ",\n") + entry.dump();
    if (json.size() < kPiece) continue;
    file.write(json);
    json.clear();
  }
  file.write(json + "\n]}\n");
  if (added > kept)
    say(text("the trace has only the first ", kept, " of ", added, " waits. Trace a shorter run"));
}

}  // namespace rgpu::cli
