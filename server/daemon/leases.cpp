#include "server/daemon/leases.hpp"

#include <sys/wait.h>

#include <csignal>

#include "proto/process.hpp"
#include "proto/random.hpp"
#include "server/log.hpp"

namespace rgpu::daemon {

Key Leases::grant(const std::string& holder) {
  const auto key = random_value<Key>();
  leases_[key] = ++granted_;
  log::info("lease ", granted_, " granted to ", holder);
  return key;
}

void Leases::start_worker(const Preamble& client, Purpose purpose,
                          const std::vector<int>& sockets) {
  const std::uint64_t number = leases_.at(client.lease);
  const auto pid = static_cast<std::uint32_t>(client.connection);
  const pid_t worker = backend_.start_worker(purpose, sockets, number, pid);
  workers_[worker] = client.lease;
  log::info("worker ", worker, " started for lease ", number);
}

void Leases::end(const Key& key) {
  const auto lease = leases_.extract(key);
  if (lease.empty()) return;
  for (const auto& [worker, owner] : workers_) {
    if (owner == key) kill(worker, SIGKILL);
  }
  log::info("lease ", lease.mapped(), " ended");
}

void Leases::reap() {
  int status = 0;
  for (pid_t worker = 0; (worker = waitpid(-1, &status, WNOHANG)) > 0;) {
    const auto entry = workers_.extract(worker);
    if (entry.empty()) continue;
    const bool ended_by_us =
        WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL && !has(entry.mapped());
    if (status == 0 || ended_by_us) {
      log::info("worker ", worker, " ended");
    } else {
      log::warn("worker ", worker, " ", describe_exit(status));
    }
  }
}

void Leases::end_all() {
  while (!leases_.empty()) end(Key(leases_.begin()->first));
  for (const auto& [worker, owner] : workers_) waitpid(worker, nullptr, 0);
  workers_.clear();
}

}  // namespace rgpu::daemon
