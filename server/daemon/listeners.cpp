#include "server/daemon/listeners.hpp"

#include <sys/stat.h>

#include "proto/link/stream.hpp"
#include "proto/link/unix_socket.hpp"
#include "proto/random.hpp"
#include "proto/text.hpp"
#include "server/log.hpp"

namespace rgpu::daemon {
namespace {

// 0 unless there is a socket at this path.
ino_t socket_file(const std::string& path) {
  struct stat facts {};
  return lstat(path.c_str(), &facts) == 0 && S_ISSOCK(facts.st_mode) ? facts.st_ino : 0;
}

// A server that was killed leaves its socket behind.
void remove_if_stale(const std::string& path) {
  try {
    if (socket_file(path) != 0) unix_socket::connect_to(path);
  } catch (const LinkError& error) {
    if (error.what() == errno_text(ECONNREFUSED)) unlink(path.c_str());
  }
}

// Like a loopback port, the socket is open to every user. Its folder can keep them out.
void add_unix(asio::io_context& io, std::list<Listener>& listeners, const std::string& path) {
  const bool abstract = path.starts_with('@');
  if (!abstract) remove_if_stale(path);
  Fd socket = unix_socket::listen_at(path);
  Listener& listener = listeners.emplace_back(io, Address{.host = {}, .path = path});
  listener.acceptor.assign(Protocol(AF_UNIX, 0), socket.release());
  if (abstract) return;
  listener.file = socket_file(path);
  chmod(path.c_str(), 0666);
}

void add_tcp(asio::io_context& io, std::list<Listener>& listeners, const Tcp::endpoint& endpoint) {
  Tcp::acceptor acceptor(io, endpoint);
  const Address address{endpoint.address().to_string(), acceptor.local_endpoint().port()};
  listeners.emplace_back(io, address)
      .acceptor.assign(Protocol(endpoint.protocol()), acceptor.release());
}

}  // namespace

Listener::~Listener() {
  if (file != 0 && socket_file(address.path) == file) unlink(address.path.c_str());
}

std::optional<Tcp::endpoint> choose_endpoint(asio::io_context& io, const Options& options) {
  if (!options.listen) return std::nullopt;
  const Address& wanted = *options.listen;
  ErrorCode error;
  const auto found = Tcp::resolver(io).resolve(wanted.host, text(wanted.port),
                                               Tcp::resolver::numeric_service, error);
  if (error || found.empty()) {
    throw std::runtime_error(text("cannot listen on ", wanted.str(), ": ", error.message(),
                                  ". Give --listen one of this machine's addresses"));
  }
  const Tcp::endpoint endpoint = *found.begin();
  if (!endpoint.address().is_loopback() && !options.insecure_listen) {
    throw std::runtime_error(text(wanted.str(),
                                  " is not a loopback address, and rgpud has no authentication: ",
                                  "whoever reaches it can run code here. On a network that you "
                                  "trust, add --insecure-listen"));
  }
  return endpoint;
}

std::list<Listener> listen(asio::io_context& io, const std::optional<Tcp::endpoint>& endpoint,
                           const Options& options) {
  std::list<Listener> listeners;
  try {
    if (endpoint) add_tcp(io, listeners, *endpoint);
  } catch (const boost::system::system_error& error) {
    throw std::runtime_error(text("cannot listen on ", options.listen.value_or(Address{}).str(),
                                  ": ", error.code().message(),
                                  ". Choose another address with --listen"));
  }
  try {
    if (!options.socket.empty()) add_unix(io, listeners, options.socket);
  } catch (const LinkError& error) {
    throw std::runtime_error(
        text("cannot listen on unix:", options.socket, ": ", error.what(),
             ". Give --socket an unused path in a folder that you may write to"));
  }
  try {
    if (endpoint) {
      add_unix(io, listeners, "@rgpud-" + hex(random_value<std::uint64_t>()));
      listeners.back().named_by_user = false;
    }
  } catch (const LinkError& error) {
    log::warn("cannot make an abstract socket (", error.what(),
              "), so shared memory needs --socket");
  }
  return listeners;
}

}  // namespace rgpu::daemon
