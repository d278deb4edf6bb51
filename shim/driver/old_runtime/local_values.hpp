// What the end of a context owes to the values that were kept in it.
#pragma once

#include "client/call/call.hpp"

namespace rgpu::shim::old_runtime {

// Runs the destructors of the contexts that have ended, without the lock. They call the driver.
void destroy_local_values(Call& call);

}  // namespace rgpu::shim::old_runtime
