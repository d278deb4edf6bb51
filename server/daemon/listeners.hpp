// The sockets that rgpud listens on.
#pragma once

#include <list>

#include "server/daemon/asio.hpp"
#include "server/daemon/options.hpp"

namespace rgpu::daemon {

struct Listener {
  Listener(asio::io_context& io, Address where)
      : acceptor(io), pause(io), address(std::move(where)) {}
  Listener(const Listener&) = delete;

  // Removes a socket's file, unless another server has put its own there.
  ~Listener();

  Acceptor acceptor;
  asio::steady_timer pause;
  Address address;
  bool named_by_user = true;
  ino_t file = 0;
};

// Throws if the TCP address is not one that may be listened on.
std::optional<Tcp::endpoint> choose_endpoint(asio::io_context& io, const Options& options);

// Beside a TCP address goes an abstract socket, by which clients in the same network namespace get
// shared memory. Throws, with the remedy.
std::list<Listener> listen(asio::io_context& io, const std::optional<Tcp::endpoint>& endpoint,
                           const Options& options);

}  // namespace rgpu::daemon
