// Makes a verbs link, over a socket whose preamble is sent or read. Both functions prove the link
// before they return, and throw LinkError or ProtocolError.
#pragma once

#include "proto/link/ends.hpp"
#include "proto/link/verbs/rdma_engine.hpp"
#include "proto/trust/secrets.hpp"

namespace rgpu::verbs {

struct Socket {
  Fd fd;
  Secret key{};  // which both ends have for this socket alone
};

struct WorkerEnd : Channels {
  std::unique_ptr<RdmaEngine> engine{};  // null without regions
  std::string description{};
};

// `dial` is called only once this end is known to have a port.
ClientEnd connect(const std::function<Socket()>& dial, const Options& options);
WorkerEnd accept(Socket socket, const Options& options);

// For a connection that has had a link before. The new one has regions only if both ends still have
// the device with which their memory is registered. Either argument may be null.
Channels connect_again(const std::function<Socket()>& dial, const Options& options,
                       rgpu::Registrar* registrar);
WorkerEnd accept_again(Socket socket, const Options& options,
                       const std::shared_ptr<Device>& device);

}  // namespace rgpu::verbs
