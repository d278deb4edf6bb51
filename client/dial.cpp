#include "client/dial.hpp"

#include "proto/link/shm/link.hpp"
#include "proto/link/tcp/socket.hpp"
#include "proto/link/tcp/stream.hpp"
#include "proto/link/unix_socket.hpp"
#include "proto/link/verbs/link.hpp"
#include "proto/random.hpp"
#include "proto/say.hpp"
#include "proto/text.hpp"

namespace rgpu::client {
namespace {

class Caller {
 public:
  explicit Caller(const Lease& lease)
      : preamble_{.greeting = {},
                  .lease = lease.key,
                  .connection = random_value<std::uint64_t>() << 32 | getpid(),
                  .key = random_value<Key>()} {}

  Fd greet(Fd socket, Purpose purpose) {
    // The worker goes on reading whatever its lanes do, so a full socket means trouble.
    tcp::limit_unacknowledged_time(socket);
    preamble_.greeting.purpose = purpose;
    tcp::send_all(socket, {bytes_of(preamble_)});
    return socket;
  }

  const std::chrono::steady_clock::time_point deadline =
      std::chrono::steady_clock::now() + std::chrono::seconds(kLinkTimeoutSeconds);

 private:
  Preamble preamble_;
};

// Nothing is awaited after the preambles: a refusal arrives in place of the first reply.
ClientEnd dial_tcp(const Lease& lease, Caller& caller) {
  tcp::Dial commands(lease.server);
  tcp::Dial side(lease.server);
  ClientEnd end;
  end.commands =
      tcp::channel_on(caller.greet(commands.finish(caller.deadline), Purpose::kCommands));
  end.side = tcp::channel_on(caller.greet(side.finish(caller.deadline), Purpose::kSide));
  return end;
}

}  // namespace

Fd connect_to(const Address& server, std::chrono::steady_clock::time_point deadline) {
  return server.path.empty() ? tcp::Dial(server).finish(deadline)
                             : unix_socket::connect_to(server.path);
}

ClientEnd dial(const Lease& lease, Transport transport, bool quiet) {
  Caller caller(lease);
  if (transport == Transport::kTcp) return dial_tcp(lease, caller);
  if (transport == Transport::kShm) {
    return shm::connect(caller.greet(unix_socket::connect_to(lease.socket), Purpose::kShm));
  }
  verbs::Options options = verbs::Options::from_environment(lease.rdma_port);
  if (!quiet) options.warn = say;
  return verbs::connect(
      [&] { return caller.greet(connect_to(lease.server, caller.deadline), Purpose::kVerbs); },
      options);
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
