// cudnnGetLastErrorString says why the thread's last call failed. The server's cuDNN knows nothing
// of a call that rgpu itself has failed.
#pragma once

#include "shim/libraries/forward.hpp"

namespace rgpu::shim::libraries {

// After a call that has failed. The cause is empty if the failure is the library's own.
void note_failure(const Request& request, std::string_view cause) noexcept;

// After any call. If it asked for the last error and that was rgpu's, writes it.
void tell_last_error(const Request& request) noexcept;

}  // namespace rgpu::shim::libraries
