#include "client/dial.hpp"

#include <thread>

#include "proto/link/set_up.hpp"
#include "proto/link/shm/link.hpp"
#include "proto/link/tcp/socket.hpp"
#include "proto/link/unix_socket.hpp"
#include "proto/link/verbs/link.hpp"
#include "proto/random.hpp"
#include "proto/say.hpp"
#include "proto/text.hpp"
#include "proto/trust/admission.hpp"
#include "proto/trust/tls_stream.hpp"

namespace rgpu::client {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kLongestRestart{30};

// One process's sockets. All of them are greeted before any is admitted, to save round trips.
class Caller {
 public:
  explicit Caller(const Lease& lease)
      : lease_(lease),
        preamble_{.greeting = {},
                  .lease = lease.key,
                  .connection = random_value<std::uint64_t>() << 32 | getpid(),
                  .key = random_value<Key>()} {}

  struct Socket {
    Fd fd;
    Preamble preamble;
    std::optional<Secret> tls_key{};
  };

  Socket greet(Fd socket, Purpose purpose) {
    // The worker goes on reading whatever its lanes do, so a full socket means trouble.
    tcp::limit_unacknowledged_time(socket.get());
    preamble_.greeting.purpose = purpose;
    tcp::send_all(socket, {bytes_of(preamble_)});
    return {std::move(socket), preamble_};
  }

  // See trust/admission.hpp.
  void admit(Socket& socket) const {
    if (!lease_.secret) return;
    SetUp exchange(socket.fd);
    const auto challenge = exchange.receive().get<Challenge>();
    const Admission admission(*lease_.secret, socket.preamble, challenge.nonce);
    if (!same_secret(bytes_of(challenge.proof), bytes_of(admission.servers_proof))) {
      throw LinkError("what answers there does not have the lease's secret");
    }
    exchange.send(bytes_of(admission.clients_proof));
    tcp::limit_read_time(socket.fd.get(), std::chrono::seconds(0));
    if (!lease_.tls_module.empty()) socket.tls_key = admission.tls_key;
  }

  Socket open(const Address& address, Purpose purpose) {
    Socket socket = greet(address.path.empty() ? tcp::Dial(address).finish(deadline)
                                               : unix_socket::connect_to(address.path),
                          purpose);
    admit(socket);
    return socket;
  }

  std::unique_ptr<Channel> channel_on(Socket& socket) const {
    if (socket.tls_key) tls::load(lease_.tls_module);
    return tls::channel_on(std::move(socket.fd), tls::Role::kLinkClient, socket.tls_key);
  }

  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(kLinkTimeoutSeconds);

 private:
  const Lease& lease_;
  Preamble preamble_;
};

// Unless rgpud may restart, nothing is awaited after the preambles: a refusal arrives in place of
// the first reply.
ClientEnd dial_tcp(const Lease& lease, Caller& caller) {
  tcp::Dial first(lease.server);
  tcp::Dial second(lease.server);
  Caller::Socket commands = caller.greet(first.finish(caller.deadline), Purpose::kCommands);
  Caller::Socket side = caller.greet(second.finish(caller.deadline), Purpose::kSide);
  caller.admit(commands);
  caller.admit(side);
  const int side_socket = side.fd.get();
  ClientEnd end;
  end.commands = caller.channel_on(commands);
  end.side = caller.channel_on(side);
  if (lease.is_durable && !side.tls_key) {
    Buffer pong;
    tcp::limit_read_time(side_socket, std::chrono::seconds(kLinkTimeoutSeconds));
    end.side->send({FrameType::kPing});
    end.side->receive(pong);
    tcp::limit_read_time(side_socket, std::chrono::seconds(0));
  }
  return end;
}

ClientEnd dial_once(const Lease& lease, Transport transport, bool quiet) {
  Caller caller(lease);
  if (transport == Transport::kTcp) return dial_tcp(lease, caller);
  if (transport == Transport::kShm)
    return shm::connect(caller.open({.host = {}, .path = lease.socket}, Purpose::kShm).fd);
  verbs::Options options = verbs::Options::from_environment(lease.rdma_port);
  if (!quiet) options.warn = say;
  return verbs::connect([&] { return caller.open(lease.server, Purpose::kVerbs).fd; }, options);
}

}  // namespace

// A connection that is cut may have met rgpud as it stopped, but not again and again.
void outlasting_restart(const Lease& lease, const std::function<void()>& attempt) {
  const Clock::time_point deadline = Clock::now() + kLongestRestart;
  for (int cuts = 0;; std::this_thread::sleep_for(std::chrono::milliseconds(100))) {
    try {
      return attempt();
    } catch (const LinkError& error) {
      const std::string_view cause = error.what();
      const bool is_absent = cause == errno_text(ECONNREFUSED) || cause == errno_text(ENOENT);
      const bool was_cut = cause == errno_text(ECONNRESET) || cause == errno_text(EPIPE) ||
                           cause == kConnectionClosed;
      if (!lease.is_durable || Clock::now() > deadline || !(is_absent || (was_cut && ++cuts <= 3)))
        throw;
    }
  }
}

ClientEnd dial(const Lease& lease, Transport transport, bool quiet) {
  ClientEnd end;
  outlasting_restart(lease, [&] { end = dial_once(lease, transport, quiet); });
  return end;
}

MonitorEnd dial_monitor(const Lease& lease) {
  Caller caller(lease);
  Caller::Socket socket = caller.open(lease.server, Purpose::kMonitor);
  const int number = socket.fd.get();
  return {caller.channel_on(socket), number};
}

Transport first_that_works(const std::vector<Transport>& transports,
                           const std::function<void(Transport)>& attempt) {
  std::string absent;
  std::string present;
  for (const Transport transport : transports) {
    try {
      attempt(transport);
      if (!present.empty()) say(text("using ", name_of(transport), ", not ", present));
      return transport;
    } catch (const std::runtime_error& error) {
      std::string& reasons = dynamic_cast<const Absent*>(&error) != nullptr ? absent : present;
      reasons += text(reasons.empty() ? "" : "; nor ", name_of(transport), ": ", error.what());
    }
  }
  throw LinkError(present.empty() ? absent : present);
}

}  // namespace rgpu::client
