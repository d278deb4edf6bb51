// What other calls need of events.
#pragma once

#include "client/call/call.hpp"

namespace rgpu::client {

// The event may be recorded where the client cannot see it, such as in a graph. From now on only
// the driver knows whether it is done, and what it follows.
inline void lose_track(Call& call, CUevent event) {
  if (auto* found = call.session().find<Event>(event)) found->is_untracked = true;
}

// The last host function that a stream follows if it waits for the event.
inline Ticket hold_before(Call& call, const Event& event) {
  return event.is_untracked ? call.host_work().last_ticket() : event.after_hold;
}

}  // namespace rgpu::client
