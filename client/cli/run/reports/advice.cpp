#include "client/cli/run/reports/advice.hpp"

#include <algorithm>

#include "proto/base/text.hpp"
#include "proto/control/cli/words.hpp"

namespace rgpu::cli {
namespace {

using client::Why;
using control::counted;

constexpr std::size_t kMostCauses = 5;

struct Cause {
  const char* words;
  const char* remedy;
  const char* unit = "round trip";
  bool is_part_of_start_up = true;  // if it happens then
};

constexpr Cause kStartingUp{
    "start-up", "Do more work in each process, and keep the server's content cache on."};
constexpr Cause kOwnWaits{
    "the program's own waits",
    "Read results less often or use larger batches. `rgpu net-perf` measures the link."};
constexpr Cause kPolling{"asking how far the device is",
                         "Wait once for an event or stream, and read timings after that wait."};
constexpr Cause kLoading{"loading code or making contexts",
                         "Load modules and engines once, and keep them and their contexts."};
constexpr Cause kAllocating{
    "allocating and freeing",
    "Keep buffers or use a caching allocator. With a share (-n or -m), rgpu reuses freed blocks."};
constexpr Cause kNewValues{"sizes or settings that were new",
                           "Pad inputs to a few fixed shapes, or replay a CUDA graph."};
constexpr Cause kCapturing{"calls during a stream capture", "Capture a graph once, and replay it."};
constexpr Cause kUnchecked{
    "arguments that only the server can check",
    "Make these calls in the context that owns their handles and memory, or once before the loop."};
constexpr Cause kAnswers{"calls that need the server's answer",
                         "Make these calls once before the loop, and keep their results."};
constexpr Cause kBytes{
    "sending bytes, or a full queue",
    "Keep data on the GPU, send smaller types, or use pinned memory on a faster link.", "call"};

constexpr Cause kFaults{"calls after a failure",
                        "Mend the first error. RGPU_SYNC=1 reports it at its own call.",
                        "round trip", false};
constexpr Cause kSyncSwitch{"making every call wait", "Unset RGPU_SYNC and CUDA_LAUNCH_BLOCKING.",
                            "round trip", false};
constexpr Cause kKindSwitch{"shortcuts that are turned off", "Unset RGPU_NO_SHORTCUT.",
                            "round trip", false};
constexpr Cause kOutages{"a broken link", "Check the network with `rgpu doctor`.", "outage", false};
constexpr Cause kComparisons{
    "comparing host memory",
    "Keep mapped and managed memory small, and copy to device memory instead.", "comparison",
    false};
constexpr Cause kFullComparisons{
    "comparing host memory without page tracking",
    "Use Linux 6.7 or later and a seccomp profile that allows userfaultfd, so that rgpu can list "
    "written pages.",
    "comparison", false};

const Cause& cause_of(const Waiter& waiter) {
  switch (waiter.why) {
    case Why::kFault:
      return kFaults;
    case Why::kSyncMode:
      return kSyncSwitch;
    case Why::kTurnedOff:
      return kKindSwitch;
    case Why::kOutage:
      return kOutages;
    case Why::kComparing:
      return waiter.is_named({"without page tracking"}) ? kFullComparisons : kComparisons;
    case Why::kSending:
      return kBytes;
    case Why::kCapture:
      return kCapturing;
    default:
      break;
  }
  if (sets_up(waiter)) return kLoading;
  if (polls(waiter)) return kPolling;
  if (waiter.is_named({"MemAlloc", "MemHostAlloc", "MemFree", "MemCreate", "MemMap", "MemUnmap",
                       "MemSetAccess", "MemRelease"})) {
    return kAllocating;
  }
  if (is_own_wait(waiter)) return kOwnWaits;
  if (waiter.why == Why::kFirstTime) return kNewValues;
  return waiter.why == Why::kUnsure ? kUnchecked : kAnswers;
}

struct Finding {
  void add(const Waiter& waiter, const Sum& more) {
    sum += {is_round_trip(waiter.why) || cause != &kStartingUp ? more.count : 0, more.link_ns};
    link_ns_by_call[waiter.call] += more.link_ns;
  }

  bool is_comparing() const { return cause == &kComparisons || cause == &kFullComparisons; }

  std::string calls() const {
    if (is_comparing() || cause == &kOutages) return "";
    const auto worst =
        std::ranges::max_element(link_ns_by_call, {}, [](const auto& call) { return call.second; });
    const std::size_t others = link_ns_by_call.size() - 1;
    return text(" in ", worst->first, others != 0 ? " and " + counted(others, "other call") : "");
  }

  const Cause* cause = nullptr;
  Sum sum;
  std::map<std::string, std::uint64_t> link_ns_by_call;
};

// The costliest first. Comparisons are kept whatever their rank, since no count of trips shows
// them.
std::vector<Finding> top_findings(const Tally& start_up, const Tally& steady) {
  const bool got_steady = total_of(steady).count != 0;
  std::map<const Cause*, Finding> by_cause;
  for (const Tally* tally : {&start_up, &steady}) {
    for (const auto& [waiter, sum] : *tally) {
      const Cause* cause = &cause_of(waiter);
      if (tally == &start_up && got_steady && cause->is_part_of_start_up) cause = &kStartingUp;
      by_cause[cause].cause = cause;
      by_cause[cause].add(waiter, sum);
    }
  }
  std::vector<Finding> findings;
  findings.reserve(by_cause.size());
  for (auto& [cause, finding] : by_cause) findings.push_back(std::move(finding));
  const auto time = [](const Finding& finding) { return finding.sum.link_ns; };
  std::ranges::sort(findings, std::greater(), [&](const Finding& finding) {
    return std::pair(finding.is_comparing(), time(finding));
  });
  findings.resize(std::min(findings.size(), kMostCauses));
  std::ranges::sort(findings, std::greater(), time);
  return findings;
}

std::string steady_line(const Tally& steady) {
  const Sum total = total_of(steady);
  if (total.count == 0) return "Steady state: no round trips.";
  std::uint64_t own = 0;
  for (const auto& [waiter, sum] : steady) own += is_own_wait(waiter) ? sum.count : 0;
  const std::uint64_t tenths = own != 0 ? (total.count * 10 + own / 2) / own : 0;
  return text("Steady state: ", counted(total.count, "round trip"), " for ", counted(own, "wait"),
              " of the program's own",
              own != 0 ? text(" (", tenths / 10, ".", tenths % 10, " for each)") : "", ", and ",
              milliseconds(total.link_ns), " ms for the link.");
}

}  // namespace

std::vector<std::string> advice_for(const Tally& all, const StartUp& start_up,
                                    std::uint64_t began_ns) {
  if (all.empty()) return {};
  Tally steady = all;
  for (const auto& [waiter, sum] : start_up.waits) steady[waiter] -= sum;
  std::erase_if(steady, [](const auto& entry) { return entry.second.count == 0; });

  const Sum first = total_of(start_up.waits);
  std::vector lines{text("Start-up: ", counted(first.count, "round trip"), " in the first ",
                         milliseconds(start_up.end_ns - std::min(began_ns, start_up.end_ns)),
                         " ms, and ", milliseconds(first.link_ns), " ms for the link."),
                    steady_line(steady)};
  int rank = 0;
  for (const Finding& finding : top_findings(start_up.waits, steady)) {
    lines.push_back(text(++rank, ". ", milliseconds(finding.sum.link_ns), " ms for ",
                         finding.cause->words, ": ",
                         counted(finding.sum.count, finding.cause->unit), finding.calls()));
    lines.push_back(text("   ", finding.cause->remedy));
  }
  lines.emplace_back("--profile-table lists every call that waited.");
  return lines;
}

}  // namespace rgpu::cli
