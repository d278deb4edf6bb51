// Opens a link to a new worker, on the first transport that works.
#pragma once

#include <chrono>
#include <functional>

#include "client/lease.hpp"
#include "proto/fd.hpp"
#include "proto/link/ends.hpp"

namespace rgpu::client {

// A TCP or Unix socket. Throws LinkError.
Fd connect_to(const Address& server, std::chrono::steady_clock::time_point deadline);

// Throws LinkError, ProtocolError, or std::invalid_argument for a bad setting. With `quiet`,
// nothing is said of a low locked-memory limit.
ClientEnd dial(const Lease& lease, Transport transport, bool quiet = false);

// Tries each in turn, and returns the first that does not throw. One line on stderr says why those
// before it were passed over, leaving out those that are Absent. If none works, throws LinkError.
Transport first_that_works(const std::vector<Transport>& transports,
                           const std::function<void(Transport)>& attempt);

}  // namespace rgpu::client
