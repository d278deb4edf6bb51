#include "server/pool/workers/workers.hpp"

#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>

#include "proto/base/process.hpp"
#include "proto/control/cli/words.hpp"
#include "proto/link/tcp/socket.hpp"
#include "proto/link/unix_socket.hpp"
#include "server/common/log.hpp"
#include "server/pool/lease_store.hpp"
#include "server/pool/ledger.hpp"
#include "server/pool/workers/process_group.hpp"

namespace rgpu::pool {
namespace {

// Sealed, since a worker that cut it short would crash rgpud.
Fd make_tally() {
  Fd file(memfd_create("rgpu-tally", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file || ftruncate(file.get(), sizeof(Tally)) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot start a worker");
  }
  return file;
}

Mapping map_tally(const Fd& file) {
  struct stat facts {};
  const int seals = fcntl(file.get(), F_GET_SEALS);
  Mapping page;
  if (seals > 0 && (seals & F_SEAL_SHRINK) != 0 && fstat(file.get(), &facts) == 0 &&
      static_cast<std::size_t>(facts.st_size) >= sizeof(Tally)) {
    page = Mapping::shared(file.get(), 0, sizeof(Tally));
  }
  if (!page) throw std::runtime_error("cannot map a worker's tally");
  return page;
}

std::pair<Lease*, Worker*> find(Pool& pool, pid_t pid) {
  for (auto& [number, lease] : pool.leases) {
    const auto found = std::ranges::find(lease.workers, pid, &Worker::pid);
    if (found != lease.workers.end()) return {&lease, &*found};
  }
  return {};
}

bool is_running(const Worker& worker) {
  return worker.is_child || start_time_of(worker.pid) == worker.start_time;
}

void hang_up(Worker& worker) {
  if (worker.line) std::exchange(worker.line, nullptr)->close();
}

}  // namespace

std::string Workers::rendezvous() const {
  return pool_.folder != nullptr ? text("@rgpud-workers-1-", hex(pool_.folder->place())) : "";
}

void Workers::check_limit(const Lease& lease) const {
  const std::uint64_t limit = pool_.limits_of(lease.who).workers;
  if (limit == 0 || Ledger(pool_).of(lease.who.tenant).workers < limit) return;
  throw std::runtime_error(
      text("tenant ", lease.who.tenant, " has its limit of ", control::counted(limit, "worker"),
           " here. Run fewer processes at once, or have --max-workers raised"));
}

WorkerConfig Workers::config_for(const Lease& lease, const Hold& hold, const Caller& caller) {
  WorkerConfig config;
  lease.who.tenant.copy(config.tenant.data(), config.tenant.size() - 1);
  rendezvous().copy(config.rendezvous.data(), config.rendezvous.size() - 1);
  config.is_encrypted = hold.encrypts(caller.transport);
  config.tls_keys = caller.tls_keys;
  config.needs_tls = config.is_encrypted || (hold.is_encrypted && caller.mark);
  if (caller.mark) {
    config.grace_seconds = pool_.grace.count();
    config.mark = *caller.mark;
  }
  if (lease.who.has_token()) {
    config.user = isolation_.user_of(lease.who.tenant);
    config.has_token = true;
    const Secret key = derive(pool_.folder->salt(), "tenant", {bytes_in(lease.who.tenant)});
    config.tenant_key = Reader(bytes_of(key)).get<Key>();
  }
  for (const Share& share : lease.shares) {
    const Device& device = pool_.devices[share.device];
    if (device.findings.find(kEarlyFlagFinding) != std::string::npos) config.distrusts_flags = true;
    config.devices[config.device_count++] = {device.index, device.uuid, device.bytes, share.bytes};
  }
  return config;
}

void Workers::start(Lease& lease, const Hold& hold, const Caller& caller) {
  check_limit(lease);
  const WorkerConfig config = config_for(lease, hold, caller);
  auto [ours, theirs] = unix_socket::pair();
  const Fd tally = make_tally();
  Mapping page = map_tally(tally);
  const Fd cache = config.user != 0 ? Isolation::cache_of(lease.who.tenant, config.user) : Fd();

  std::vector<std::string> labels;
  for (const Share& share : lease.shares) labels.push_back(pool_.devices[share.device].label);
  // Closing device files changes the ordinals.
  const bool names_devices = labels.size() != pool_.devices.size() || config.user != 0;
  const WorkerPlan plan{
      caller.transport,
      {caller.sockets[0], caller.sockets[1], theirs.get(), tally.get(), cache.get()},
      lease.id,
      caller.pid,
      names_devices ? control::joined(labels, ",") : "",
      pool_.folder != nullptr,
      isolation_.confinement(lease, config.user, backend_.driver())};
  std::list<Worker> started(1);
  Worker& worker = started.front();
  worker.pid = backend_.start_worker(plan, [this, &lease, &worker](int status) {
    const bool ended_by_us =
        worker.was_killed && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
    if (status != 0 && !ended_by_us) {
      log::warn("worker ", worker.pid, " ", describe_exit(status));
    } else {
      log::info("worker ", worker.pid, " ended");
    }
    remove(lease, worker.pid);
  });
  lease.workers.splice(lease.workers.end(), started);
  worker.start_time = pool_.folder != nullptr ? start_time_of(worker.pid) : 0;
  worker.hold = hold.key;
  worker.transport = caller.transport;
  worker.mark = caller.mark;
  worker.is_child = true;
  worker.page = std::move(page);
  log::info("worker ", worker.pid, " started for lease ", lease.number);
  connect(lease, worker, std::move(ours));
  // In this order, so that no worker serves a client and is unknown to the next rgpud.
  store(pool_, lease);
  worker.line->write(bytes_of(config));
}

// Anyone may take an abstract name, so the listener must be the worker.
void Workers::hand_back(const Lease& lease, const Hold& hold, const Caller& caller) {
  const auto worker = std::ranges::find(lease.workers, caller.mark, &Worker::mark);
  if (worker == lease.workers.end() || worker->was_killed || !is_running(*worker)) {
    throw std::runtime_error(kNoWorker);
  }
  try {
    const Fd process_acceptor =
        unix_socket::connect_at_once(resume_socket_of(*caller.mark, worker->pid));
    if (unix_socket::peer_of(process_acceptor.get()).pid != worker->pid)
      throw LinkError("another has its name");
    const bool is_verbs = caller.transport == "rdma";
    unix_socket::send_descriptors(process_acceptor,
                                  {caller.sockets.begin(), caller.sockets.end() - is_verbs});
    tcp::send_all(process_acceptor,
                  {bytes_of(Return{is_verbs, hold.is_encrypted, caller.tls_keys})});
  } catch (const LinkError& error) {
    throw std::runtime_error(text("worker ", worker->pid, " takes no link: ", error.what()));
  }
}

// A worker closes its line as it leaves. One that has only broken it must not go on uncounted.
void Workers::connect(Lease& lease, Worker& worker, Fd socket) {
  worker.line = std::make_shared<control::Connection>(pool_.loop, std::move(socket), 0);
  worker.line->on_failure = [this, &worker](const std::exception& error) {
    hang_up(worker);
    worker.is_leaving = true;
    if (dynamic_cast<const ProtocolError*>(&error) != nullptr) kill(worker);
    if (!worker.is_child) pool_.changed();
  };
  grants_.serve(lease, worker);
}

void Workers::take_over(Fd socket) {
  const pid_t pid = unix_socket::peer_of(socket.get()).pid;
  const Worker* known = find(pool_, pid).second;
  if (known == nullptr || known->tally() != nullptr || !is_running(*known)) {
    send(socket.get(), "", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
    return;
  }
  arriving_.erase(pid);
  auto& [waiting, watch] = arriving_[pid];
  waiting = std::move(socket);
  watch = std::make_unique<control::Watch>(pool_.loop, waiting.get());
  watch->when_readable([this, pid] {
    arriving_.at(pid).second.reset();
    Fd arrived = std::move(arriving_.extract(pid).mapped().first);
    const auto [lease, worker] = find(pool_, pid);
    try {
      worker->page = map_tally(unix_socket::receive_descriptors(arrived).at(0));
    } catch (const std::exception&) {
      return;  // it tries again
    }
    const Tally& tally = *worker->tally();
    for (Account account = 0; account < kAccounts; ++account) {
      add_to_grant(*worker, account,
                   std::min<std::uint64_t>(tally.granted[account], kMostInAccount));
    }
    worker->overhead = {};
    worker->received_seen = tally.traffic.received;
    worker->sent_seen = tally.traffic.sent;
    connect(*lease, *worker, std::move(arrived));
    worker->line->write(bytes_of('\1'));
    log::info("worker ", pid, " of lease ", lease->number, " is back");
    pool_.changed();
  });
}

bool Workers::are_all_back() const {
  return std::ranges::all_of(pool_.leases, [](const auto& entry) {
    return std::ranges::all_of(entry.second.workers, &Worker::tally);
  });
}

void Workers::kill(Worker& worker) {
  if (is_running(worker)) end_group(worker.pid);
  worker.was_killed = true;
  worker.is_leaving = true;
}

void Workers::read_tally(Lease& lease, Worker& worker) {
  const Tally* tally = worker.tally();
  if (tally == nullptr) return;
  auto growth = [](std::uint64_t& seen, std::uint64_t now) {
    return now - std::min(now, std::exchange(seen, now));
  };
  if (growth(worker.frames_seen, tally->frames) != 0 || tally->waiting_calls != 0)
    lease.last_active = Clock::now();
  if (worker.transport == "monitor") return;
  auto& [received, sent] = pool_.counts[lease.who.tenant].traffic[worker.transport];
  received += growth(worker.received_seen, tally->traffic.received);
  sent += growth(worker.sent_seen, tally->traffic.sent);
}

void Workers::remove(Lease& lease, pid_t pid) {
  const auto worker = std::ranges::find(lease.workers, pid, &Worker::pid);
  read_tally(lease, *worker);
  hang_up(*worker);
  arriving_.erase(pid);
  lease.workers.erase(worker);
  pool_.changed();
}

void Workers::look_in() {
  for (auto& [number, lease] : pool_.leases) {
    std::vector<pid_t> gone;
    for (Worker& worker : lease.workers) {
      read_tally(lease, worker);
      // Its line may still be open, in a process that it started.
      if (!is_running(worker)) gone.push_back(worker.pid);
    }
    for (const pid_t pid : gone) {
      log::info("worker ", pid, " ended");
      if (pool_.folder != nullptr) end_abandoned_group(pid, pool_.folder->place());
      remove(lease, pid);
    }
  }
  isolation_.remove_unused_folders();
}

}  // namespace rgpu::pool
