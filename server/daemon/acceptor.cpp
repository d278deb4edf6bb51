#include "server/daemon/acceptor.hpp"

#include "proto/base/random.hpp"
#include "proto/trust/admission.hpp"

namespace rgpu::daemon {

pool::Lease& ProcessAcceptor::lease_of(const Peer& peer) const {
  if (pool::Lease* lease = leases_.with_key(peer.preamble.lease)) return *lease;
  throw ProtocolError(
      text(kNoLease, ", as it does when `rgpu run` exits, or when rgpud restarts without --state"));
}

// A returning link goes to the worker that it had, which may have another wire than this rgpud.
void ProcessAcceptor::admit(Peer& peer) {
  if (peer.preamble.greeting.tie != Tie::kReturning) {
    if (const std::string words = wire_mismatch(peer.build, kThisBuild); !words.empty())
      throw ProtocolError(words);
  }
  const pool::Hold& hold = lease_of(peer).holds.at(peer.preamble.lease);
  hold.secret ? challenge(peer, *hold.secret) : let_in({&peer, {}});
}

void ProcessAcceptor::challenge(Peer& peer, const Secret& secret) {
  const auto nonce = random_value<Key>();
  const Admission admission(secret, peer.preamble, nonce);
  peer.connection().send(FrameType::kSetUp, bytes_of(Challenge{nonce, admission.servers_proof}));
  peer.connection().read(
      sizeof(FrameHeader) + sizeof(Digest), [this, &peer, admission](Bytes frame) {
        if (!same_secret(frame.last(sizeof(Digest)), bytes_of(admission.clients_proof))) {
          throw ProtocolError("it does not have the secret of the lease that it names");
        }
        let_in({&peer, admission.tls_key});
      });
}

void ProcessAcceptor::let_in(const Admitted& socket) {
  switch (socket.peer->preamble.greeting.purpose) {
    case Purpose::kShm:
      return start_worker("shm", {socket});
    case Purpose::kVerbs:
      return start_worker("rdma", {socket});
    case Purpose::kMonitor:
      return start_worker("monitor", {socket});
    default:
      return pair_channel(socket);
  }
}

void ProcessAcceptor::pair_channel(const Admitted& socket) {
  const Preamble& preamble = socket.peer->preamble;
  const std::pair id(preamble.lease, preamble.connection);
  const auto [place, first] = unpaired_.try_emplace(id, socket);
  if (first) {
    socket.peer->on_close = [this, id] { unpaired_.erase(id); };
    return;
  }
  const Admitted other = place->second;
  if (!same_secret(bytes_of(other.peer->preamble.key), bytes_of(preamble.key)) ||
      other.peer->preamble.greeting.purpose == preamble.greeting.purpose ||
      other.peer->preamble.greeting.tie != preamble.greeting.tie) {
    throw ProtocolError("the channel does not belong to the connection that it names");
  }
  const bool is_side = preamble.greeting.purpose == Purpose::kSide;
  start_worker("tcp", {is_side ? other : socket, is_side ? socket : other});
}

// Also for a link that returns, since rgpud may have restarted with other flags.
void ProcessAcceptor::check_link(std::string_view transport, const pool::Hold& hold) const {
  if (!pool_.links.offers(transport)) {
    throw std::runtime_error(
        text("its --links leaves out ", transport, ". Give another --transport"));
  }
  if (transport == "rdma" && hold.secret && !hold.allows_plain_rdma && !pool_.links.trusts_fabric) {
    throw std::runtime_error(
        "RDMA is not encrypted. Start rgpud with --trusted-fabric, or name rdma in --transport");
  }
}

void ProcessAcceptor::audit(const Peer& peer, std::string_view transport,
                            const pool::Lease& lease) {
  const pool::Hold& hold = lease.holds.at(peer.preamble.lease);
  pool_.audit.note(peer.preamble.greeting.tie == Tie::kReturning ? "link_resumed" : "link_opened",
                   {{"lease", lease.id},
                    {"tenant", lease.who.tenant},
                    {"token", hold.token != 0 ? token_name(hold.token) : ""},
                    {"peer", peer.name()},
                    {"transport", std::string(transport == "monitor" ? "nvml" : transport)},
                    {"encrypted", hold.encrypts(transport) ? "true" : "false"}});
}

void ProcessAcceptor::start_worker(const char* transport, const std::vector<Admitted>& sockets) {
  const Peer& first = *sockets.front().peer;
  pool::Caller caller{.transport = transport,
                      .pid = static_cast<std::uint32_t>(first.preamble.connection)};
  const Tie tie = first.preamble.greeting.tie;
  if (tie != Tie::kOnce) caller.mark = mark_of(first.preamble.lease, first.preamble.key);
  for (std::size_t i = 0; i < sockets.size(); ++i) {
    caller.sockets.at(i) = sockets[i].peer->connection().socket();
    caller.tls_keys.at(i) = sockets[i].tls_key;
  }
  try {
    pool::Lease& lease = lease_of(first);
    const pool::Hold& hold = lease.holds.at(first.preamble.lease);
    check_link(transport, hold);
    tie == Tie::kReturning ? pool::Workers::hand_back(lease, hold, caller)
                           : workers_.start(lease, hold, caller);
    audit(first, transport, lease);
    for (const Admitted& socket : sockets) socket.peer->close();
  } catch (const std::runtime_error& error) {
    for (const Admitted& socket : sockets) socket.peer->refuse(error.what());
  }
}

}  // namespace rgpu::daemon
