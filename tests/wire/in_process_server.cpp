#include "tests/wire/in_process_server.hpp"

#include <gtest/gtest.h>
#include <netinet/in.h>

#include "proto/base/random.hpp"
#include "proto/link/tcp/socket.hpp"
#include "proto/link/unix_socket.hpp"
#include "proto/wire/build_id.hpp"
#include "server/common/log.hpp"
#include "server/worker/serve.hpp"
#include "tests/support/own_share.hpp"
#include "tests/wire/mock_functions.hpp"

namespace rgpu::test {
namespace {

using client::Transport;

Fd listen_on_loopback() {
  Fd listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  if (bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener.get(), 2) != 0) {
    tcp::throw_link_error(errno);
  }
  return listener;
}

// In the order of accept_link(). Empty if the listener is shut down first.
std::vector<Fd> accept_sockets(const Fd& listener, Transport transport) {
  std::vector<Fd> sockets(transport == Transport::kTcp ? 2 : 1);
  for (std::size_t left = sockets.size(); left != 0; --left) {
    Fd socket(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    Preamble preamble;
    if (recv(socket.get(), &preamble, sizeof preamble, MSG_WAITALL) != sizeof preamble) return {};
    BuildId build;
    if (recv(socket.get(), &build, sizeof build, MSG_WAITALL) != sizeof build) return {};
    tcp::tune(socket.get());
    sockets.at(preamble.greeting.purpose == Purpose::kSide ? 1 : 0) = std::move(socket);
  }
  return sockets;
}

std::unique_ptr<const worker::Driver> load_mock() {
  auto table = std::make_unique<worker::Driver>();
  fill_with_mocks(*table);
  return table;
}

}  // namespace

InProcessServer::InProcessServer(Transport transport) {
  static std::once_flag once;
  std::call_once(once, [] {
    log::start("worker", "warning");
    worker::open_own_share(std::uint64_t{1} << 40);
  });
  lease_.transports = {transport};
  lease_.driver_version = CUDA_VERSION;
  if (transport == Transport::kTcp) {
    listener_ = listen_on_loopback();
    lease_.server = tcp::own_address_of(listener_.get());
  } else {
    lease_.socket = lease_.server.path = text("@rgpu-wire-test-", random_value<std::uint64_t>());
    listener_ = unix_socket::listen_at(lease_.socket);
  }
  thread_ = std::thread([this, transport] { serve(transport); });
}

InProcessServer::~InProcessServer() {
  shutdown(listener_.get(), SHUT_RDWR);
  thread_.join();
}

void InProcessServer::serve(Transport transport) const try {
  std::vector<Fd> sockets = accept_sockets(listener_, transport);
  if (sockets.empty()) return;
  worker::Worker worker(worker::accept_link(client::name_of(transport), std::move(sockets), ""));
  worker::serve_link(worker, "", load_mock);
} catch (const std::exception& error) {
  ADD_FAILURE() << "the worker did not start: " << error.what();
}

}  // namespace rgpu::test
