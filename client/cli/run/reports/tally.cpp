#include "client/cli/run/reports/tally.hpp"

#include <algorithm>
#include <cstring>

#include "proto/base/text.hpp"

namespace rgpu::cli {

using client::Costs;
using client::Why;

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

Sum& Sum::operator+=(const Sum& other) {
  count += other.count;
  link_ns += other.link_ns;
  server_ns += other.server_ns;
  return *this;
}

Sum& Sum::operator-=(const Sum& other) {
  count -= std::min(count, other.count);
  link_ns -= std::min(link_ns, other.link_ns);
  server_ns -= std::min(server_ns, other.server_ns);
  return *this;
}

bool Waiter::is_named(std::initializer_list<std::string_view> parts) const {
  return std::ranges::any_of(
      parts, [&](std::string_view part) { return call.find(part) != std::string::npos; });
}

Tally tally_of(const Costs& costs) {
  Tally tally;
  for (const Costs::Row& row : costs.rows) {
    if (row.state == Costs::Row::kNamed)
      tally[{call_of(row), row.why}] += {row.count, row.link_ns, row.server_ns};
  }
  return tally;
}

// An outage is in the sum already, as far as calls have waited through it. A comparison is the
// client's own work.
Sum total_of(const Tally& tally) {
  Sum total;
  for (const auto& [waiter, sum] : tally) {
    if (waiter.why == Why::kOutage || waiter.why == Why::kComparing) continue;
    total += {is_round_trip(waiter.why) ? sum.count : 0, sum.link_ns, sum.server_ns};
  }
  return total;
}

}  // namespace rgpu::cli
