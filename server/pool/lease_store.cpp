#include "server/pool/lease_store.hpp"

#include "proto/base/number.hpp"
#include "proto/control/cli/words.hpp"
#include "proto/control/small_file.hpp"
#include "server/common/log.hpp"
#include "server/pool/workers/process_group.hpp"

namespace rgpu::pool {
namespace {

std::filesystem::path path_of(const Pool& pool, const Lease& lease) {
  return pool.folder->path() / "leases" / lease.id;
}

stored::Lease record_of(const Pool& pool, const Lease& lease) {
  stored::Lease record;
  record.set_number(lease.number);
  record.set_id(lease.id);
  record.set_tenant(lease.who.tenant);
  record.set_token(lease.who.token);
  record.set_quota_bytes(lease.who.quota);
  record.set_owner(lease.owner);
  record.set_granted(lease.granted);
  record.set_keep_seconds(lease.keep.count());
  record.set_has_ended(lease.has_ended);
  record.set_place(pool.folder->place());
  for (const Share& share : lease.shares) {
    stored::Lease::Share& entry = *record.add_shares();
    entry.set_device(share.device);
    entry.set_label(pool.devices[share.device].label);
    entry.set_bytes(share.bytes);
  }
  for (const auto& [key, hold] : lease.holds) {
    stored::Lease::Hold& entry = *record.add_holds();
    entry.set_key(string_of(key));
    if (hold.secret) entry.set_secret(string_of(*hold.secret));
    entry.set_is_encrypted(hold.is_encrypted);
    entry.set_allows_plain_rdma(hold.allows_plain_rdma);
    entry.set_token(hold.token);
  }
  for (const Worker& worker : lease.workers) {
    stored::Lease::Worker& entry = *record.add_workers();
    entry.set_pid(worker.pid);
    entry.set_start_time(worker.start_time);
    entry.set_hold(string_of(worker.hold));
    entry.set_transport(worker.transport);
    if (worker.mark) entry.set_mark(string_of(*worker.mark));
  }
  return record;
}

void add_holds_and_workers(const stored::Lease& record, Lease& lease) {
  for (const stored::Lease::Hold& entry : record.holds()) {
    Hold hold{.key = value_in<Key>(entry.key()),
              .is_encrypted = entry.is_encrypted(),
              .allows_plain_rdma = entry.allows_plain_rdma(),
              .token = entry.token()};
    if (lease.who.has_token()) hold.secret = value_in<Secret>(entry.secret());
    lease.holds[hold.key] = hold;
  }
  for (const stored::Lease::Worker& entry : record.workers()) {
    if (entry.start_time() == 0 || start_time_of(entry.pid()) != entry.start_time()) {
      end_abandoned_group(entry.pid(), record.place());
      continue;
    }
    lease.workers.push_back(
        {entry.pid(), entry.start_time(), value_in<Key>(entry.hold()), entry.transport()});
    if (!entry.mark().empty()) lease.workers.back().mark = value_in<Key>(entry.mark());
  }
}

void restore(Pool& pool, const std::filesystem::path& path) {
  stored::Lease record;
  state::read_record(path, record);
  if (record.id() != path.filename() || record.shares().empty() ||
      pool.leases.contains(record.number())) {
    throw std::runtime_error("its file is damaged. Remove it");
  }
  Lease lease{record.number(),
              record.id(),
              {record.tenant(), record.token(), record.quota_bytes()},
              record.owner(),
              {},
              record.granted(),
              std::chrono::seconds(record.keep_seconds())};
  lease.has_ended = record.has_ended();
  if (record.place() == pool.folder->place()) add_holds_and_workers(record, lease);
  for (const stored::Lease::Share& share : record.shares()) {
    if (share.device() >= pool.devices.size() ||
        pool.devices[share.device()].label != share.label()) {
      for (const Worker& worker : lease.workers) end_group(worker.pid);
      remove_from_store(pool, lease);
      throw std::runtime_error(text("device ", share.device(), " is no longer ", share.label(),
                                    ". Ask for a new lease"));
    }
    lease.shares.push_back({share.device(), share.bytes()});
  }
  pool.leases.emplace(record.number(), std::move(lease));
}

}  // namespace

void store(Pool& pool, const Lease& lease) {
  if (pool.folder == nullptr) return;
  try {
    control::write_small_file(path_of(pool, lease), record_of(pool, lease).SerializeAsString(),
                              lease.is_kept() && lease.holds.empty() ? control::Writing::kDurable
                                                                     : control::Writing::kFast);
    pool.warnings.erase("store");
  } catch (const std::runtime_error& error) {
    const std::string words = text("leases will not outlast a restart: ", error.what());
    if (pool.warnings.try_emplace("store", words).second) log::warn(words);
  }
}

void remove_from_store(const Pool& pool, const Lease& lease) {
  if (pool.folder != nullptr) unlink(path_of(pool, lease).c_str());
}

void restore_leases(Pool& pool) {
  if (pool.folder == nullptr) return;
  for (const std::filesystem::path& path : pool.folder->entries("leases")) {
    try {
      restore(pool, path);
    } catch (const std::exception& error) {
      log::warn("the lease in ", path.string(), " is not restored: ", error.what());
    }
  }
}

// The name of a process may hold anything, and the fields are counted from its end. The first
// thread of one that is ending is a zombie while the others still hold its memory.
std::uint64_t start_time_of(pid_t process) try {
  constexpr std::size_t kState = 1;
  constexpr std::size_t kThreads = 18;
  constexpr std::size_t kStartTime = 20;
  const std::string line = control::read_small_file(text("/proc/", process, "/stat"));
  const auto fields = split(std::string_view(line).substr(line.rfind(')')), ' ');
  if (fields.at(kState) == "Z" && fields.at(kThreads) == "1") return 0;
  return whole_number(fields.at(kStartTime)).value_or(0);
} catch (const std::logic_error&) {
  return 0;
}

}  // namespace rgpu::pool
