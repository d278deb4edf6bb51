// Leases and their workers. A lease lasts as long as its control connection.
#pragma once

#include <map>

#include "proto/wire.hpp"
#include "server/daemon/backend.hpp"

namespace rgpu::daemon {

class Leases {
 public:
  explicit Leases(const Backend& backend) : backend_(backend) {}

  Key grant(const std::string& holder);
  bool has(const Key& key) const { return leases_.contains(key); }
  std::uint64_t granted() const { return granted_; }

  void start_worker(const Preamble& client, Purpose purpose, const std::vector<int>& sockets);

  // Kills the lease's workers, which frees all that they hold.
  void end(const Key& key);

  // Collects the workers that have exited.
  void reap();

  // Ends every lease, and waits for the workers.
  void end_all();

 private:
  const Backend& backend_;
  std::map<Key, std::uint64_t> leases_;  // the number is for the log, as the key is a secret
  std::map<pid_t, Key> workers_;
  std::uint64_t granted_ = 0;
};

}  // namespace rgpu::daemon
