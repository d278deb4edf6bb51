// The sockets that rgpud listens on.
#pragma once

#include <sys/socket.h>

#include "proto/control/acceptor.hpp"
#include "proto/link/address.hpp"

namespace rgpu::daemon {

// An address of this machine. `flag` is the one that named it. Throws, with the remedy.
class Endpoint {
 public:
  Endpoint(const Address& address, const char* flag);

  bool is_loopback() const;

  // Throws std::system_error.
  Fd listen() const;

  std::runtime_error refusal(const std::system_error& error) const;

 private:
  Address named_;
  const char* flag_;
  sockaddr_storage address_{};
  socklen_t size_ = 0;
};

class Listener {
 public:
  // Throws, with the remedy.
  Listener(control::Loop& loop, const Endpoint& endpoint);

  // A path, or "@NAME". Throws LinkError.
  Listener(control::Loop& loop, const std::string& path, mode_t mode);

  Listener(const Listener&) = delete;

  // Removes a socket's file, unless another server has put its own there.
  ~Listener();

  const Address& address() const { return address_; }

  // For each connection from now on.
  void accept(std::function<void(Fd)> on_connection);

 private:
  control::Acceptor acceptor_;
  Address address_;
  ino_t file_ = 0;
};

}  // namespace rgpu::daemon
