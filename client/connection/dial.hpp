// Opens a link to a worker.
#pragma once

#include <chrono>
#include <functional>

#include "client/connection/lease.hpp"
#include "proto/base/fd.hpp"
#include "proto/link/ends.hpp"

namespace rgpu::client {

// Tries again while rgpud seems to be restarting, if the lease is durable, and while the network
// seems to be down, if it has a grace period.
void outlasting_trouble(const Lease& lease, const std::function<void()>& attempt);

// The functions below throw LinkError, ProtocolError, or std::invalid_argument for a bad setting.

struct Dialled : ClientEnd {
  std::optional<Key> key{};  // if the connection lasts
};

// To a new worker.
Dialled dial(const Lease& lease, Transport transport);

// Makes a link and drops it, without a word of a low locked-memory limit.
void try_link(const Lease& lease, Transport transport);

struct Errand {
  Key key{};
  Tie tie{};
  std::chrono::seconds connect_limit{kLinkTimeoutSeconds};
  bool knocks = false;  // first shows the worker that it is there, as a port that is down would not
  Registrar* registrar = nullptr;              // the connection's, which a verbs link takes up
  std::function<void(const Fd&)> on_socket{};  // gets each one that is connected
};

// Once, for a connection that has had a link before.
Channels dial_again(const Lease& lease, Transport transport, const Errand& errand);

struct MonitorEnd {
  std::unique_ptr<Channel> channel;
  int socket = -1;
};

MonitorEnd dial_monitor(const Lease& lease);

// Whether these are the words of an rgpud that refuses a connection for this reason.
bool is_refusal(std::string_view words, const char* reason);

// Tries each in turn, and returns the first that does not throw. One line on stderr says why those
// before it were passed over, leaving out those that are Absent. If none works, or the server has
// another wire, throws LinkError.
Transport first_that_works(const std::vector<Transport>& transports,
                           const std::function<void(Transport)>& attempt);

}  // namespace rgpu::client
