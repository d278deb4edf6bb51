// The waits in a client::Costs, added up for each call and reason.
#pragma once

#include <map>
#include <string>

#include "client/stats/costs.hpp"

namespace rgpu::cli {

// Printable, whatever the command has written there.
std::string call_of(const client::Costs::Row& row);

// "12.345" for 12,345,678 nanoseconds.
std::string milliseconds(std::uint64_t nanoseconds);

inline bool is_round_trip(client::Why why) { return why < client::Why::kSending; }

struct Sum {
  Sum& operator+=(const Sum& other);
  Sum& operator-=(const Sum& other);  // stops at 0

  std::uint64_t count = 0;
  std::uint64_t link_ns = 0;
  std::uint64_t server_ns = 0;
};

struct Waiter {
  // NOLINTNEXTLINE(modernize-use-nullptr): the 0 that it sees is in the compiler's own comparison
  auto operator<=>(const Waiter&) const = default;

  // Whether the call's name has any of these parts.
  bool is_named(std::initializer_list<std::string_view> parts) const;

  std::string call;
  client::Why why;
};

using Tally = std::map<Waiter, Sum>;

Tally tally_of(const client::Costs& costs);

// Its count is of round trips, and its times are what calls waited for the link and the server.
Sum total_of(const Tally& tally);

// Calls a function with each event that is complete and its row, in the order in which they ended.
template <class Function>
void for_each_event(const client::Costs& costs, Function function) {
  const std::uint64_t kept = std::min<std::uint64_t>(costs.events_added, costs.events.size());
  for (std::uint64_t number = 0; number < kept; ++number) {
    const client::Costs::Event& event = costs.events[number];
    if (const std::uint32_t row = event.row - 1; row < costs.rows.size())
      function(event, costs.rows[row]);
  }
}

}  // namespace rgpu::cli
