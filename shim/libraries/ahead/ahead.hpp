// Programs read and store the answers of a library's heuristics, so those must be the library's
// own. To save round trips, the client asks for them before the program does, about descriptors of
// its own. A library treats descriptors with equal settings alike, so the answers have the keys
// that the program's questions will have. A wrong guess costs only the server's time.
#pragma once

#include "shim/libraries/invocation.hpp"

namespace rgpu::shim::libraries {

// Each is in place of run(), and throws Failed only for the program's call.

// For a function that the table calls `nearby`. If it is new, it takes along the questions that
// went with it last time, with the changed size put in, and with sizes near that.
std::uint64_t run_with_nearby(Invocation& question);

// For a new call that finishes descriptors, or asks about one. Asks of those what the program has
// asked of others of their kind, and so on for the descriptors that this finds.
std::uint64_t run_with_details(Invocation& invocation);

}  // namespace rgpu::shim::libraries
