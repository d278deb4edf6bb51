// Takes a process's sockets from their preambles to a worker.
#pragma once

#include "server/daemon/peer.hpp"
#include "server/pool/leases.hpp"
#include "server/pool/workers/workers.hpp"

namespace rgpu::daemon {

class ProcessAcceptor {
 public:
  ProcessAcceptor(pool::Pool& pool, pool::Leases& leases, pool::Workers& workers)
      : pool_(pool), leases_(leases), workers_(workers) {}

  // Its preamble has been read. Throws the reason to refuse it.
  void admit(Peer& peer);

 private:
  struct Admitted {
    Peer* peer;
    Secret tls_key;
  };

  pool::Lease& lease_of(const Peer& peer) const;
  void challenge(Peer& peer, const Secret& secret);
  void let_in(const Admitted& socket);
  void pair_channel(const Admitted& socket);
  void check_link(std::string_view transport, const pool::Hold& hold) const;
  void audit(const Peer& peer, std::string_view transport, const pool::Lease& lease);
  void start_worker(const char* transport, const std::vector<Admitted>& sockets);

  pool::Pool& pool_;
  pool::Leases& leases_;
  pool::Workers& workers_;

  // Channels that wait for their process's other one, by lease and connection.
  std::map<std::pair<Key, std::uint64_t>, Admitted> unpaired_;
};

}  // namespace rgpu::daemon
