#include "client/cli/run/reports/cost_reports.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "client/cli/run/reports/advice.hpp"
#include "proto/base/say.hpp"
#include "proto/base/text.hpp"
#include "proto/control/cli/status_views.hpp"
#include "proto/control/cli/words.hpp"

namespace rgpu::cli {
namespace {

using client::Costs;

constexpr std::chrono::nanoseconds kNanosecond{1};

double in_microseconds(std::uint64_t nanoseconds) {
  return static_cast<double>(nanoseconds) / 1000;
}

std::string table_of(const Tally& tally) {
  std::vector<std::pair<Waiter, Sum>> sorted(tally.begin(), tally.end());
  std::ranges::stable_sort(sorted, std::greater(),
                           [](const auto& row) { return row.second.link_ns; });
  control::Table table{{"link ms", "server ms", "count", "call", "why it waited"}};
  for (const auto& [waiter, sum] : sorted) {
    table.push_back({milliseconds(sum.link_ns), milliseconds(sum.server_ns), text(sum.count),
                     waiter.call, words_for(waiter.why)});
  }
  std::string lines = control::aligned(table);
  if (lines.ends_with('\n')) lines.pop_back();
  return lines;
}

}  // namespace

CostReports::CostReports(const Options& options)
    : advises_(options.profiles),
      lists_(options.lists_waits),
      costs_(advises_ || lists_ ? "--profile" : "--trace"),
      began_ns_(Costs::Clock::now().time_since_epoch() / kNanosecond) {
  if (!options.trace.empty()) trace_.emplace("--trace", options.trace);
  costs_->keeps_events = advises_ || trace_;
}

void CostReports::write() {
  if (trace_) write_trace(*trace_);
  if (advises_ || lists_) print_profile();
}

void CostReports::print_profile() const {
  const Tally tally = tally_of(*costs_);
  const Sum total = total_of(tally);
  std::vector lines{
      text("in ", milliseconds(Costs::Clock::now().time_since_epoch() / kNanosecond - began_ns_),
           " ms and ", control::counted(total.count, "round trip"), ", calls waited ",
           milliseconds(total.link_ns), " ms for the link and ", milliseconds(total.server_ns),
           " ms for the server")};
  if (advises_) {
    const std::vector<std::string> advice = advice_for(tally, start_up_of(*costs_), began_ns_);
    lines.insert(lines.end(), advice.begin(), advice.end());
  }
  if (lists_ && !tally.empty()) lines.push_back(table_of(tally));
  say(control::joined(lines, "\n"));
}

// The Trace Event Format, whose times are in microseconds. There may be a million events, so they
// are written as they are made, from one object.
void CostReports::write_trace(ReportFile& file) const {
  constexpr std::size_t kPiece = 1 << 20;
  // A program can place its own times among the events, since their zero is given by its clock.
  std::string json = text(R"({"displayTimeUnit": "ns", "otherData": {"monotonic_start_ns": )",
                          began_ns_, R"(}, "traceEvents": [)");
  const char* separator = "\n";
  control::Json entry{{"ph", "X"}};
  for_each_event(*costs_, [&](const Costs::Event& event, const Costs::Row& row) {
    entry["cat"] = is_round_trip(row.why) ? "round trip" : "link";
    entry["name"] = call_of(row);
    entry["pid"] = event.process;
    entry["tid"] = event.thread;
    entry["ts"] = in_microseconds(event.start_ns - std::min(began_ns_, event.start_ns));
    entry["dur"] = in_microseconds(event.link_ns + event.server_ns);
    entry["args"]["why"] = words_for(row.why);
    entry["args"]["link_us"] = in_microseconds(event.link_ns);
    entry["args"]["server_us"] = in_microseconds(event.server_ns);
    json += std::exchange(separator, ",\n") + entry.dump();
    if (json.size() < kPiece) return;
    file.write(json);
    json.clear();
  });
  file.write(json + "\n]}\n");
  const std::size_t kept = costs_->events.size();
  if (const std::uint64_t added = costs_->events_added; added > kept)
    say(text("the trace has only the first ", kept, " of ", added, " waits. Trace a shorter run"));
}

}  // namespace rgpu::cli
