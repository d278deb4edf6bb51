// Does rgpud's part for one connection, and then runs its worker on the mock driver, in threads.
#pragma once

#include <thread>

#include "client/connection/lease.hpp"
#include "proto/base/fd.hpp"

namespace rgpu::test {

class InProcessServer {
 public:
  // Listens on loopback for TCP, or on an abstract socket for shared memory.
  explicit InProcessServer(client::Transport transport);

  // Waits for the worker, so the client must have disconnected.
  ~InProcessServer();

  const client::Lease& lease() const { return lease_; }

 private:
  void serve(client::Transport transport) const;

  client::Lease lease_;
  Fd listener_;
  std::thread thread_;
};

}  // namespace rgpu::test
