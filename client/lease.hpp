// What `rgpu run` tells the shim in each process of its command, through the environment.
#pragma once

#include <optional>
#include <string>

#include "client/transport.hpp"
#include "proto/address.hpp"
#include "proto/process.hpp"
#include "proto/wire.hpp"

namespace rgpu::client {

struct Lease {
  Address server;  // numeric, so that no process has to resolve a name
  Key key{};
  int driver_version = 0;
  std::string counters;  // the path of the shared Counters, if any

  std::vector<Transport> transports;  // in the order to try
  std::string socket;                 // the server's, for shared memory
  std::string rdma_port;              // --rdma-device

  std::string str() const;

  // Empty outside `rgpu run`.
  static std::optional<Lease> from_environment();
};

}  // namespace rgpu::client
