// The pool, as control.proto's Status.
#pragma once

#include "server/pool/queue.hpp"

namespace rgpu::pool {

// Without leases, and without what only a connection knows.
control::Status status_of(Pool& pool, const Queue& queue);

// Of one tenant, or of all if that is empty.
void add_leases(const Pool& pool, const std::string& tenant, control::Status& status);

}  // namespace rgpu::pool
