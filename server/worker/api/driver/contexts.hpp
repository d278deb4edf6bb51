// For the calls that make or end a context.
#pragma once

#include "server/worker/worker.hpp"

namespace rgpu::worker {

// Drops all that the worker holds in a context which the driver has ended.
void forget_contents(Worker& worker, Name context);

// The green contexts whose contents end with this one.
std::vector<Name> greens_of(Worker& worker, Name primary);

}  // namespace rgpu::worker
