#include "client/connection/dial.hpp"

#include <thread>

#include "proto/base/random.hpp"
#include "proto/base/say.hpp"
#include "proto/base/text.hpp"
#include "proto/link/set_up.hpp"
#include "proto/link/shm/link.hpp"
#include "proto/link/tcp/socket.hpp"
#include "proto/link/unix_socket.hpp"
#include "proto/link/verbs/link.hpp"
#include "proto/trust/admission.hpp"
#include "proto/trust/tls_stream.hpp"
#include "proto/wire/build_id.hpp"

namespace rgpu::client {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kLongestRestart{30};

// One process's sockets. All of them are greeted before any is admitted, to save round trips.
class Caller {
 public:
  Caller(const Lease& lease, const Errand& errand)
      : deadline(Clock::now() + errand.connect_limit),
        lease_(lease),
        errand_(errand),
        preamble_{.greeting = {.form = errand.tie == Tie::kReturning ? PreambleForm::kAlone
                                                                     : PreambleForm::kWithBuildId,
                               .tie = errand.tie},
                  .lease = lease.key,
                  .connection = random_value<std::uint64_t>() << 32 | getpid(),
                  .key = errand.key} {}

  struct Socket {
    Fd fd;
    Preamble preamble;
    Secret key{};  // from its admission
  };

  Socket greet(Fd socket, Purpose purpose) {
    // The worker goes on reading whatever its lanes do, so a full socket means trouble.
    tcp::limit_unacknowledged_time(socket.get());
    if (errand_.on_socket) errand_.on_socket(socket);
    preamble_.greeting.purpose = purpose;
    const bool is_alone = preamble_.greeting.form == PreambleForm::kAlone;
    tcp::send_all(socket, {bytes_of(preamble_), is_alone ? Bytes() : bytes_of(kThisBuild)});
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
    socket.key = admission.tls_key;
  }

  Socket open(const Address& address, Purpose purpose) {
    Socket socket = greet(address.path.empty() ? tcp::Dial(address).finish(deadline)
                                               : unix_socket::connect_to(address.path),
                          purpose);
    admit(socket);
    return socket;
  }

  std::unique_ptr<Channel> channel_on(Socket& socket) const {
    const bool is_encrypted = lease_.encrypts(Transport::kTcp);
    if (is_encrypted) tls::load(lease_.tls_module);
    return tls::channel_on(std::move(socket.fd), tls::Role::kLinkClient,
                           is_encrypted ? std::optional(socket.key) : std::nullopt);
  }

  const Clock::time_point deadline;

 private:
  const Lease& lease_;
  const Errand& errand_;
  Preamble preamble_;
};

// Unless rgpud may restart, nothing is awaited after the preambles: a refusal arrives in place of
// the first reply. A connection that lasts outlasts that too.
Channels dial_tcp(const Lease& lease, const Errand& errand) {
  Caller caller(lease, errand);
  tcp::Dial first(lease.server);
  tcp::Dial second(lease.server);
  Caller::Socket commands = caller.greet(first.finish(caller.deadline), Purpose::kCommands);
  Caller::Socket side = caller.greet(second.finish(caller.deadline), Purpose::kSide);
  caller.admit(commands);
  caller.admit(side);
  const int side_socket = side.fd.get();
  Channels end{caller.channel_on(commands), caller.channel_on(side)};
  if (lease.is_durable && !lease.encrypts(Transport::kTcp) && errand.tie == Tie::kOnce) {
    Buffer pong;
    tcp::limit_read_time(side_socket, std::chrono::seconds(kLinkTimeoutSeconds));
    end.side->send({FrameType::kPing});
    end.side->receive(pong);
    tcp::limit_read_time(side_socket, std::chrono::seconds(0));
  }
  return end;
}

std::function<verbs::Socket()> verbs_socket(const Lease& lease, const Errand& errand) {
  return [&] {
    Caller::Socket socket = Caller(lease, errand).open(lease.server, Purpose::kVerbs);
    return verbs::Socket{std::move(socket.fd), socket.key};
  };
}

ClientEnd dial_first(const Lease& lease, Transport transport, const Errand& errand, bool quiet) {
  if (transport == Transport::kTcp) return {dial_tcp(lease, errand)};
  if (transport == Transport::kShm) {
    return shm::connect(
        Caller(lease, errand).open({.host = {}, .path = lease.socket}, Purpose::kShm).fd);
  }
  verbs::Options options = verbs::Options::from_environment(lease.rdma_port);
  if (!quiet) options.warn = say;
  return verbs::connect(verbs_socket(lease, errand), options);
}

}  // namespace

// A connection that is cut may have met rgpud as it stopped, but not again and again.
void outlasting_trouble(const Lease& lease, const std::function<void()>& attempt) {
  const Clock::time_point began = Clock::now();
  for (int cuts = 0;; std::this_thread::sleep_for(std::chrono::milliseconds(100))) {
    try {
      return attempt();
    } catch (const LinkError& error) {
      auto is = [&](std::initializer_list<int> numbers) {
        return std::ranges::any_of(numbers,
                                   [&](int number) { return error.what() == errno_text(number); });
      };
      const bool was_cut =
          is({ECONNRESET, EPIPE}) || error.what() == std::string_view(kConnectionClosed);
      cuts += was_cut ? 1 : 0;
      const bool restarts = lease.is_durable && Clock::now() < began + kLongestRestart &&
                            (is({ECONNREFUSED, ENOENT}) || (was_cut && cuts <= 3));
      const bool is_down = Clock::now() < began + lease.grace &&
                           (is({ETIMEDOUT, EHOSTUNREACH, ENETUNREACH}) || (was_cut && cuts <= 10));
      if (!restarts && !is_down) throw;
    }
  }
}

Dialled dial(const Lease& lease, Transport transport) {
  const bool lasts = lease.grace.count() != 0 && transport != Transport::kShm;
  Dialled end;
  outlasting_trouble(lease, [&] {
    const Errand errand{random_value<Key>(), lasts ? Tie::kLasting : Tie::kOnce};
    end = {dial_first(lease, transport, errand, false)};
    if (lasts) end.key = errand.key;
  });
  return end;
}

void try_link(const Lease& lease, Transport transport) {
  outlasting_trouble(lease, [&] { dial_first(lease, transport, {random_value<Key>()}, true); });
}

Channels dial_again(const Lease& lease, Transport transport, const Errand& errand) {
  if (transport == Transport::kTcp) return dial_tcp(lease, errand);
  if (errand.knocks) verbs_socket(lease, errand)();
  return verbs::connect_again(verbs_socket(lease, errand),
                              verbs::Options::from_environment(lease.rdma_port), errand.registrar);
}

MonitorEnd dial_monitor(const Lease& lease) {
  const Errand errand{random_value<Key>()};
  Caller caller(lease, errand);
  Caller::Socket socket = caller.open(lease.server, Purpose::kMonitor);
  const int number = socket.fd.get();
  return {caller.channel_on(socket), number};
}

bool is_refusal(std::string_view words, const char* reason) {
  return words.starts_with(text(kRefusalOfConnection, reason));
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
      if (is_refusal(error.what(), kOtherWire)) throw;
      std::string& reasons = dynamic_cast<const Absent*>(&error) != nullptr ? absent : present;
      reasons += text(reasons.empty() ? "" : "; nor ", name_of(transport), ": ", error.what());
    }
  }
  throw LinkError(present.empty() ? absent : present);
}

}  // namespace rgpu::client
