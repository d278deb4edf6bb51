// Tells a program's start-up from its steady state, by the calls that it waited for.
#pragma once

#include "client/cli/run/reports/tally.hpp"

namespace rgpu::cli {

// Whether the call loads code, or makes a context or an engine.
bool sets_up(const Waiter& waiter);

// Whether it asks how far the device is.
bool polls(const Waiter& waiter);

// Whether the program would wait here for a local GPU too.
bool is_own_wait(const Waiter& waiter);

struct StartUp {
  Tally waits;               // of all processes
  std::uint64_t end_ns = 0;  // of the process that was ready last, on Costs::Clock
};

// Needs the events.
StartUp start_up_of(const client::Costs& costs);

}  // namespace rgpu::cli
