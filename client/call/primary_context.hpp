// A device's primary context has one handle for the life of the process.
#pragma once

#include "client/call/call.hpp"

namespace rgpu::client {

// Makes the handle if need be, for a context that is not active yet. The device must exist.
HandleId primary_context(Session& session, CUdevice ordinal) RGPU_LOCKED;

// Does what the runtime inside a library does for a thread without a context: makes the primary one
// current, and retains it once for the process.
void adopt_primary_context(Call& call, CUdevice device);

}  // namespace rgpu::client
