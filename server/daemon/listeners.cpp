#include "server/daemon/listeners.hpp"

#include <netdb.h>
#include <sys/stat.h>

#include "proto/link/stream.hpp"
#include "proto/link/tcp/socket.hpp"
#include "proto/link/unix_socket.hpp"
#include "server/common/log.hpp"

namespace rgpu::daemon {
namespace {

// 0 unless there is a socket at this path.
ino_t socket_file(const std::string& path) {
  struct stat facts {};
  return lstat(path.c_str(), &facts) == 0 && S_ISSOCK(facts.st_mode) ? facts.st_ino : 0;
}

// A server that was killed leaves its socket behind.
Fd listen_in_place_of_stale(const std::string& path) {
  try {
    if (!path.starts_with('@') && socket_file(path) != 0) unix_socket::connect_to(path);
  } catch (const LinkError& error) {
    if (error.what() == errno_text(ECONNREFUSED)) unlink(path.c_str());
  }
  return unix_socket::listen_at(path);
}

Fd listen_or_refuse(const Endpoint& endpoint) try {
  return endpoint.listen();
} catch (const std::system_error& error) {
  throw endpoint.refusal(error);
}

}  // namespace

Endpoint::Endpoint(const Address& address, const char* flag) : named_(address), flag_(flag) {
  addrinfo wanted{};
  wanted.ai_socktype = SOCK_STREAM;
  wanted.ai_flags = AI_NUMERICSERV;
  addrinfo* found = nullptr;
  if (const int error =
          getaddrinfo(address.host.c_str(), text(address.port).c_str(), &wanted, &found)) {
    throw std::runtime_error(text("cannot listen on ", address.str(), ": ", gai_strerror(error),
                                  ". Give ", flag, " one of this machine's addresses"));
  }
  size_ = found->ai_addrlen;
  std::memcpy(&address_, found->ai_addr, size_);
  freeaddrinfo(found);
}

bool Endpoint::is_loopback() const {
  if (address_.ss_family == AF_INET6)
    return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6*>(&address_)->sin6_addr);
  return ntohl(reinterpret_cast<const sockaddr_in*>(&address_)->sin_addr.s_addr) >> 24 ==
         IN_LOOPBACKNET;
}

Fd Endpoint::listen() const {
  Fd made = Fd::out_of_the_way(socket(address_.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int yes = 1;
  if (!made || setsockopt(made.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) != 0 ||
      bind(made.get(), reinterpret_cast<const sockaddr*>(&address_), size_) != 0 ||
      ::listen(made.get(), SOMAXCONN) != 0) {
    throw std::system_error(errno, std::generic_category());
  }
  return made;
}

std::runtime_error Endpoint::refusal(const std::system_error& error) const {
  return std::runtime_error(text("cannot listen on ", named_.str(), ": ", error.code().message(),
                                 ". Choose another address with ", flag_));
}

Listener::Listener(control::Loop& loop, const Endpoint& endpoint)
    : acceptor_(loop, listen_or_refuse(endpoint)),
      address_(tcp::own_address_of(acceptor_.socket())) {}

Listener::Listener(control::Loop& loop, const std::string& path, mode_t mode)
    : acceptor_(loop, listen_in_place_of_stale(path)), address_{.host = {}, .path = path} {
  if (path.starts_with('@')) return;
  file_ = socket_file(path);
  chmod(path.c_str(), mode);
}

Listener::~Listener() {
  if (file_ != 0 && socket_file(address_.path) == file_) unlink(address_.path.c_str());
}

void Listener::accept(std::function<void(Fd)> on_connection) {
  acceptor_.start(
      [take = std::move(on_connection)](Fd socket) {
        try {
          take(std::move(socket));
        } catch (const std::exception& error) {
          log::warn("a connection is dropped: ", error.what());
        }
      },
      [](int error) { log::warn("not accepting for a moment: ", errno_text(error)); });
}

}  // namespace rgpu::daemon
