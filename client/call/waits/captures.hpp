// What the client knows of stream captures without asking. Only a call that fails can spoil one,
// and such a call waits.
#pragma once

#include "client/call/call.hpp"

namespace rgpu::client {

// Null unless the capture with this id is sure to be active. Valid until the lock is next released.
inline Capture* active_capture(const Call& call, std::uint64_t id) {
  Session& session = call.session();
  if (session.capture_failed || !call.shortcuts().allow(Shortcut::kCapture)) return nullptr;
  const auto found = std::ranges::find(session.captures, id, &Capture::id);
  return found != session.captures.end() ? &*found : nullptr;
}

inline Capture* active_capture_of(const Call& call, CUstream stream) {
  const StreamView view = call.stream(stream);
  return view ? active_capture(call, (*view.timeline)->capture) : nullptr;
}

}  // namespace rgpu::client
