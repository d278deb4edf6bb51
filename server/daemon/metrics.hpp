// The pool in Prometheus's text format.
#pragma once

#include "server/pool/queue.hpp"

namespace rgpu::daemon {

std::string metrics_of(pool::Pool& pool, const pool::Queue& queue, std::uint64_t refusals);

}  // namespace rgpu::daemon
