// A stream or context that a wait has left idle stays so until the next command that may add work.
// Any such command counts, wherever it goes, so a wait that is answered here also cannot hide a
// deferred call's failure.
#pragma once

#include "client/call/call.hpp"

namespace rgpu::client {

// A capture forbids waits, and a wait also exchanges mapped memory with work that is held.
inline bool may_skip_wait(const Call& call, Shortcut kind) {
  Session& session = call.session();
  return call.shortcuts().allow(kind) && !call.is_lost() && session.captures.empty() &&
         call.host_work().idle() && !HostWork::in_function() &&
         !session.holds.any(Holds::Cause::kWrite);
}

inline bool is_idle(const Call& call, const Context* context) {
  return context != nullptr && context->active && context->idle_at == call.session().work;
}

inline bool is_idle(const Call& call, const StreamView& stream) {
  return stream &&
         (is_idle(call, stream.context) || (*stream.timeline)->idle_at == call.session().work);
}

}  // namespace rgpu::client
