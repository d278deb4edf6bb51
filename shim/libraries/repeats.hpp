// Frameworks set a handle's stream, workspace and math mode before each product, mostly to what
// they are already. The library need not hear of that. But "cublasSetStream unconditionally resets
// the cuBLAS library workspace back to the default workspace pool", so a stream that is set again
// is owed to the library until the workspace is set too.
#pragma once

#include "shim/libraries/forward.hpp"
#include "shim/libraries/state.hpp"

namespace rgpu::shim::libraries {

// For a call that would be deferred. Says whether it need not be sent.
bool skip_if_repeated(Call& call, const Request& request);

// After a call that was sent, and has not failed.
void note_sent(Call& call, const Request& request);

// Before any call. Throws Failed.
void send_owed(Call& call, State& state, const Request& request);

}  // namespace rgpu::shim::libraries
