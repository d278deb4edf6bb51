// For the calls that make or end a context.
#pragma once

#include "server/worker/worker.hpp"

namespace rgpu::worker {

// Drops all that the worker holds in a context which the driver has ended.
void forget_contents(Worker& worker, HandleId context);

// The green contexts whose contents end with this one.
std::vector<HandleId> greens_of(Worker& worker, HandleId primary);

}  // namespace rgpu::worker
