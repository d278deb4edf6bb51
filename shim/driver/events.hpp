// What other calls need of events.
#pragma once

#include "client/call/call.hpp"

namespace rgpu::shim {

// The event may be recorded where the client cannot see it, such as in a graph. From now on only
// the driver knows whether it is done, and what it follows.
void lose_track(Call& call, CUevent event);

// The last host function that a stream follows if it waits for the event.
Ticket hold_before(Call& call, const Event& event);

}  // namespace rgpu::shim
