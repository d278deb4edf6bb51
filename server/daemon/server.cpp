#include "server/daemon/server.hpp"

#include <csignal>
#include <cstdio>

#include "generated/control.pb.h"
#include "proto/link/tcp/socket.hpp"
#include "proto/system_file.hpp"
#include "proto/text.hpp"
#include "server/log.hpp"

namespace rgpu::daemon {
namespace {

constexpr std::chrono::seconds kHandshakeLimit{5};
constexpr std::size_t kMaxPeers = 4096;

void check_greeting(const Greeting& greeting) {
  if (greeting.magic != Greeting{}.magic) throw ProtocolError("this is not rgpu's protocol");
  if (greeting.version != kWireVersion) {
    throw ProtocolError(text("the client speaks wire version ", greeting.version, ", and rgpud ",
                             RGPU_RELEASE, " only version ", kWireVersion, ". Upgrade the server"));
  }
  if (greeting.purpose < Purpose::kControl || greeting.purpose > Purpose::kMonitor) {
    throw ProtocolError(text("there is no channel of kind ", greeting.purpose));
  }
}

// Takes as long wherever the keys differ.
bool same_secret(const Key& a, const Key& b) {
  unsigned difference = 0;
  for (std::size_t i = 0; i < a.size(); ++i) difference |= a[i] ^ b[i];
  return difference == 0;
}

}  // namespace

Server::Server(const Options& options)
    : options_(options),
      endpoint_(choose_endpoint(io_, options)),
      backend_(options),
      signals_(io_, SIGINT, SIGTERM, SIGCHLD),
      listeners_(listen(io_, endpoint_, options)) {}

void Server::run() {
  for (const std::string& name : backend_.device_names()) log::info("serving ", name);
  std::string ready;
  for (Listener& listener : listeners_) {
    if (listener.named_by_user) ready += text("listening on ", listener.address.str(), "\n");
    accept(listener);
  }
  std::fputs(ready.c_str(), stdout);
  std::fflush(stdout);
  await_signal();
  io_.run();
  leases_.end_all();
}

void Server::await_signal() {
  signals_.async_wait([this](ErrorCode, int signal) {
    if (signal != SIGCHLD) return io_.stop();
    leases_.reap();
    await_signal();
  });
}

void Server::accept(Listener& listener) {
  listener.acceptor.async_accept([this, &listener](ErrorCode error, Socket socket) {
    if (!error) greet(std::make_shared<Peer>(std::move(socket), peers_));
    if (!error && peers_ < 2 * kMaxPeers) return accept(listener);
    log::warn("not accepting for a moment: ", error ? error.message() : "too many connections");
    listener.pause.expires_after(std::chrono::milliseconds(500));
    listener.pause.async_wait([this, &listener](ErrorCode) { accept(listener); });
  });
}

// Only the preamble is read: what follows it on a process's channel is for the worker.
void Server::greet(const PeerPointer& peer) {
  if (peers_ > kMaxPeers)
    return peer->refuse(text("it has its limit of ", kMaxPeers, " connections"));
  peer->set_deadline(kHandshakeLimit);
  peer->read(&peer->preamble, sizeof(Greeting), [this, peer] {
    check_greeting(peer->preamble.greeting);
    peer->read(&peer->preamble.lease, sizeof(Preamble) - sizeof(Greeting), [this, peer] {
      if (peer->preamble.greeting.purpose != Purpose::kControl) return start_worker(peer);
      peer->read_message([this, peer](Bytes message) { grant_lease(peer, message); });
    });
  });
}

void Server::grant_lease(const PeerPointer& peer, Bytes message) {
  control::Request request;
  if (!request.ParseFromArray(message.data(), static_cast<int>(message.size())) ||
      !request.has_lease()) {
    throw ProtocolError("the request is not one that rgpud " RGPU_RELEASE " knows");
  }
  if (options_.is_private && leases_.granted() != 0) throw ProtocolError("this server is private");
  const Key key = leases_.grant(peer->name());
  peer->on_close = [this, key] { leases_.end(key); };
  peer->cancel_deadline();
  tcp::keep_alive(peer->socket());

  control::Response response;
  control::Lease& lease = *response.mutable_lease();
  lease.set_key(key.data(), key.size());
  lease.set_driver_version(backend_.driver_version());
  for (const std::string& name : backend_.device_names()) lease.add_device_names(name);
  lease.set_server_release(RGPU_RELEASE);
  lease.mutable_links()->set_boot_id(boot_id());
  // The abstract one first: in another container the path may lead to another server.
  for (auto next = listeners_.rbegin(); next != listeners_.rend(); ++next) {
    if (!next->address.path.empty()) lease.mutable_links()->add_sockets(next->address.path);
  }
  peer->send_message(response.SerializeAsString());
  peer->read_message([](Bytes) { throw ProtocolError("a connection holds one lease"); });
}

void Server::start_worker(const PeerPointer& peer) {
  const Preamble& preamble = peer->preamble;
  if (!leases_.has(preamble.lease)) {
    throw ProtocolError("the lease has ended, as it does when `rgpu run` exits or rgpud restarts");
  }
  const Purpose purpose = preamble.greeting.purpose;
  if (purpose == Purpose::kCommands || purpose == Purpose::kSide) return pair_channel(peer);
  leases_.start_worker(preamble, purpose, {peer->socket()});
  peer->close();
}

void Server::pair_channel(const PeerPointer& peer) {
  const Preamble& preamble = peer->preamble;
  const std::pair id(preamble.lease, preamble.connection);
  const auto [place, first] = unpaired_.try_emplace(id, peer);
  if (first) {
    peer->on_close = [this, id] { unpaired_.erase(id); };
    return;
  }
  const PeerPointer other = place->second;
  if (!same_secret(other->preamble.key, preamble.key) ||
      other->preamble.greeting.purpose == preamble.greeting.purpose) {
    throw ProtocolError("the channel does not belong to the connection that it names");
  }
  const bool is_side = preamble.greeting.purpose == Purpose::kSide;
  leases_.start_worker(preamble, Purpose::kCommands,
                       {(is_side ? other : peer)->socket(), (is_side ? peer : other)->socket()});
  other->close();
  peer->close();
}

}  // namespace rgpu::daemon
