// Starts workers, takes over those of an earlier rgpud, and ends them.
#pragma once

#include "server/pool/workers/grants.hpp"
#include "server/pool/workers/isolation.hpp"

namespace rgpu::pool {

// The sockets of one client process. With TCP there are two.
struct Caller {
  std::string transport;  // tcp, shm, rdma or monitor
  std::array<int, 2> sockets{-1, -1};
  std::array<Secret, 2> tls_keys{};
  std::uint32_t pid = 0;
  std::optional<Key> mark{};  // if its connection lasts
};

class Workers {
 public:
  Workers(Pool& pool, Backend& backend, Isolation& isolation, Grants& grants)
      : pool_(pool), backend_(backend), isolation_(isolation), grants_(grants) {}

  // Empty without a state folder.
  std::string rendezvous() const;

  // Throws std::runtime_error.
  void check_limit(const Lease& lease) const;
  void start(Lease& lease, const Hold& hold, const Caller& caller);

  // Gives the sockets to the worker that has the caller's mark. Throws std::runtime_error.
  static void hand_back(const Lease& lease, const Hold& hold, const Caller& caller);

  // A connection to the rendezvous. It is dropped unless it is a stored worker's.
  void take_over(Fd socket);
  bool are_all_back() const;

  // Which frees all that it holds, and ends all that it has started.
  static void kill(Worker& worker);

  // Reads the tallies, and removes workers of an earlier rgpud that have gone, and what tenants
  // without a lease have left.
  void look_in();

 private:
  WorkerConfig config_for(const Lease& lease, const Hold& hold, const Caller& caller);
  void connect(Lease& lease, Worker& worker, Fd socket);
  void read_tally(Lease& lease, Worker& worker);
  void remove(Lease& lease, pid_t pid);

  Pool& pool_;
  Backend& backend_;
  Isolation& isolation_;
  Grants& grants_;

  // Workers that have connected, and whose tally has not come yet.
  std::map<pid_t, std::pair<Fd, std::unique_ptr<control::Watch>>> arriving_;
};

}  // namespace rgpu::pool
