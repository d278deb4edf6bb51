// What `rgpu run` tells the shim in each process of its command, through the environment.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "client/connection/transport.hpp"
#include "proto/base/process.hpp"
#include "proto/link/address.hpp"
#include "proto/trust/secrets.hpp"

namespace rgpu::client {

// With --lazy, a process sends the key to `rgpu run`'s socket. It gets these, each with a sized
// text.
enum class PromiseWord : std::uint32_t { kNews = 1, kLease = 2, kFailure = 3 };

// What a process with a lasting connection sends to the exit watcher of `rgpu run`.
struct Password {
  Key lease{};
  Key mark{};  // see trust/admission.hpp
};

struct Lease {
  Address server;  // numeric, so that no process has to resolve a name
  Key key{};
  int driver_version = 0;
  std::string counters;  // the path of the shared Counters, if any
  std::string costs;     // the same for Costs

  std::vector<Transport> transports;  // in the order to try
  std::string socket;                 // the server's, for shared memory
  std::string rdma_port;              // --rdma-device

  std::optional<Secret> secret;  // with a token
  std::string tls_module;        // its path, if TCP channels are encrypted
  bool is_durable = false;       // the server may restart, and be back in a moment
  bool is_promise = false;       // `server` is the socket of `rgpu run --lazy`
  bool reserves = false;         // it has a share of memory

  std::chrono::seconds grace{};  // 0 if connections do not last
  std::string exit_watcher;      // a socket, if they do

  bool encrypts(Transport link) const { return link == Transport::kTcp && !tls_module.empty(); }

  // Named fields. A path may hold any character, so each value has its length: "socket=2:/s,".
  std::string str() const;

  // Empty if the text is damaged. A field that it lacks has its default, and others are ignored.
  static std::optional<Lease> parse(std::string_view words);

  // Empty outside `rgpu run`. With --lazy it waits for a lease. Throws NoLease if none comes, or if
  // the variable is damaged.
  static std::optional<Lease> from_environment();
};

// Its cause has been said on stderr. Asking again may succeed.
class NoLease : public std::runtime_error {
  using runtime_error::runtime_error;
};

}  // namespace rgpu::client
