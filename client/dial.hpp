// Opens a link to a new worker, on the first transport that works.
#pragma once

#include <functional>

#include "client/lease.hpp"
#include "proto/fd.hpp"
#include "proto/link/ends.hpp"

namespace rgpu::client {

// With a durable lease, tries again for up to 30 s while rgpud seems to be restarting.
void outlasting_restart(const Lease& lease, const std::function<void()>& attempt);

// Throws LinkError, ProtocolError, or std::invalid_argument for a bad setting. With `quiet`,
// nothing is said of a low locked-memory limit.
ClientEnd dial(const Lease& lease, Transport transport, bool quiet = false);

struct MonitorEnd {
  std::unique_ptr<Channel> channel;
  int socket = -1;
};

// Throws LinkError or ProtocolError.
MonitorEnd dial_monitor(const Lease& lease);

// Tries each in turn, and returns the first that does not throw. One line on stderr says why those
// before it were passed over, leaving out those that are Absent. If none works, throws LinkError.
Transport first_that_works(const std::vector<Transport>& transports,
                           const std::function<void(Transport)>& attempt);

}  // namespace rgpu::client
