// Serves a program's call on the server, with whatever goes before it or along with it.

#include "shim/libraries/forward.hpp"

#include "shim/libraries/advice.hpp"
#include "shim/libraries/ahead/ahead.hpp"
#include "shim/libraries/repeats.hpp"

namespace rgpu::shim::libraries {

std::uint64_t forward(Call& call, const Request& request) {
  const lib::Function& function = request.function;
  auto& state = call.session().parts.get<State>();
  send_owed(call, state, request);
  Invocation invocation(call, state, request, call.thread().key);
  if (call.shortcuts().allow(Shortcut::kLibrary) && invocation.arguments().tell_stream()) return 0;
  invocation.decide();

  // Without a context nothing is deferred, so the client's own descriptors would cost round trips.
  const bool looks_ahead = call.shortcuts().allow(Shortcut::kPrefetch) && call.context() != nullptr;
  if (function.is_nearby) {
    const std::uint64_t result = looks_ahead ? run_with_nearby(invocation) : invocation.run();
    if (invocation.has_succeeded()) note_advice(invocation);
    return result;
  }
  const bool has_details = function.finishes || function.ahead != 0;
  return has_details && looks_ahead && invocation.is_new() ? run_with_details(invocation)
                                                           : invocation.run();
}

}  // namespace rgpu::shim::libraries
