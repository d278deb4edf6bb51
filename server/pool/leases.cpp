#include "server/pool/leases.hpp"

#include "proto/base/number.hpp"
#include "proto/base/random.hpp"
#include "proto/control/cli/words.hpp"
#include "server/common/log.hpp"
#include "server/pool/lease_store.hpp"
#include "server/pool/ledger.hpp"
#include "server/pool/workers/workers.hpp"

namespace rgpu::pool {
namespace {

using std::chrono::seconds;

constexpr seconds kClientsPatience{4};
constexpr seconds kLongestExcess{10};

state::Audit::Fields fields_of(const Lease& lease, const state::Audit::Fields& more) {
  state::Audit::Fields fields{{"lease", lease.id},
                              {"tenant", lease.who.tenant},
                              {"token", lease.who.has_token() ? token_name(lease.who.token) : ""}};
  fields.insert(fields.end(), more.begin(), more.end());
  return fields;
}

std::string describe(const std::vector<Share>& shares) {
  std::vector<std::string> parts;
  parts.reserve(shares.size());
  for (const auto& [device, bytes] : shares) {
    parts.push_back(
        text(bytes != 0 ? text(bytes / control::kMib, " MiB of ") : "", "GPU ", device));
  }
  return control::joined(parts, ", ");
}

void warn(const Lease& lease, const std::string& words) {
  log::warn("lease ", lease.number, " ", words);
  for (const auto& [key, hold] : lease.holds) {
    if (hold.on_end) hold.on_warning("the lease " + words);
  }
}

}  // namespace

Leases::Leases(Pool& pool, seconds idle_limit) : pool_(pool), idle_limit_(idle_limit) {
  restore_leases(pool);
  for (auto& [number, lease] : pool.leases) {
    granted_ = number;
    pool.counts.try_emplace(lease.who.tenant);
    for (const auto& [key, hold] : lease.holds) by_key_[key] = &lease;
    for (Worker& worker : lease.workers) {
      if (!lease.holds.contains(worker.hold)) Workers::kill(worker);
    }
    if (!lease.has_ended) log::info("lease ", number, " is restored");
    if (lease.holds.empty() && !lease.is_kept())
      end(lease, "the machine has restarted, or the state folder has moved");
  }
}

Lease& Leases::grant(const Request& wanted, const std::vector<Share>& shares,
                     const std::string& peer) {
  // A letter first, so that nobody takes it for a number.
  auto id = random_value<std::array<std::uint8_t, 6>>();
  id[0] = (10 + id[0] / 16 % 6) * 16 + id[0] % 16;
  Lease& lease = pool_.leases[++granted_];
  lease = {granted_, to_hex(bytes_of(id)),         wanted.who, wanted.owner,
           shares,   control::seconds_since_1970()};
  ++pool_.counts[wanted.who.tenant].leases_granted;
  log::info("lease ", lease.number, " granted to ", peer, ": id ", lease.id, ", tenant ",
            wanted.who.tenant, ", ", describe(shares));
  pool_.audit.note(
      "lease_granted",
      fields_of(lease, {{"peer", peer}, {"owner", wanted.owner}, {"gpus", describe(shares)}}));
  return lease;
}

Hold& Leases::add_hold(Lease& lease, std::uint64_t token, const control::Consent& consent) {
  const bool is_plain = consent.plain_tcp() && pool_.links.insecure_data;
  Hold hold{.key = random_value<Key>(),
            .is_encrypted = lease.who.has_token() && !is_plain,
            .allows_plain_rdma = consent.plain_rdma(),
            .token = token};
  if (lease.who.has_token()) hold.secret = random_value<Secret>();
  by_key_[hold.key] = &lease;
  lease.last_active = Clock::now();
  Hold& added = lease.holds[hold.key] = hold;
  store(pool_, lease);
  return added;
}

void Leases::keep(Lease& lease, seconds time) {
  lease.keep = time;
  store(pool_, lease);
  pool_.audit.note("lease_kept",
                   fields_of(lease, {{"idle_timeout", control::duration_text(time.count())}}));
}

void Leases::release_hold(Lease& lease, const Key& key) {
  for (Worker& worker : lease.workers) {
    if (worker.hold == key) Workers::kill(worker);
  }
  by_key_.erase(key);
  lease.holds.erase(key);
  lease.last_active = Clock::now();
  pool_.changed();
}

void Leases::drop_hold(const Key& key) {
  Lease* lease = with_key(key);
  if (lease == nullptr) return;
  release_hold(*lease, key);
  if (lease->holds.empty() && !lease->is_kept()) return end(*lease, {});
  store(pool_, *lease);
}

void Leases::suspend_hold(const Key& key, seconds time) {
  Lease* lease = with_key(key);
  if (lease == nullptr) return;
  Hold& hold = lease->holds.at(key);
  hold.on_end = nullptr;
  hold.due = Clock::now() + time;
  log::info("lease ", lease->number, " has lost its client, and waits ", time.count(), " s");
}

void Leases::end_process(const Key& hold, const Key& mark) {
  Lease* lease = with_key(hold);
  if (lease == nullptr) return;
  for (Worker& worker : lease->workers) {
    if (worker.hold == hold && worker.mark == mark) Workers::kill(worker);
  }
}

void Leases::end(Lease& lease, const std::string& reason) {
  if (std::exchange(lease.has_ended, true)) return;
  while (!lease.holds.empty()) {
    const Hold hold = lease.holds.begin()->second;
    if (hold.on_end && !reason.empty()) hold.on_end(reason);
    release_hold(lease, hold.key);
  }
  log::info("lease ", lease.number, " ended", reason.empty() ? "" : ": " + reason);
  pool_.audit.note("lease_ended", fields_of(lease, {{"reason", reason}}));
  lease.workers.empty() ? remove_from_store(pool_, lease) : store(pool_, lease);
  pool_.changed();
}

Lease* Leases::with_key(const Key& key) const {
  const auto found = by_key_.find(key);
  return found != by_key_.end() && !found->second->has_ended ? found->second : nullptr;
}

Lease* Leases::with_id(const std::string& id) const {
  for (auto& [number, lease] : pool_.leases) {
    if (lease.id == id && !lease.has_ended) return &lease;
  }
  return nullptr;
}

Lease& Leases::called(const std::string& name) const {
  const auto numbered = pool_.leases.find(whole_number(name).value_or(0));
  if (Lease* lease = with_id(numbered != pool_.leases.end() ? numbered->second.id : name))
    return *lease;
  throw std::invalid_argument(text("there is no lease '", name, "'. See rgpud lease list"));
}

void Leases::await_clients() { clients_due_ = Clock::now() + kClientsPatience; }

// After a restart, a client that is stopped cannot come back, but its workers show that it is
// there.
void Leases::drop_abandoned_holds() {
  std::vector<Key> abandoned;
  for (const auto& [key, lease] : by_key_) {
    const Hold& hold = lease->holds.at(key);
    if (hold.on_end || Clock::now() < hold.due.value_or(clients_due_)) continue;
    if (hold.due || std::ranges::count(lease->workers, key, &Worker::hold) == 0)
      abandoned.push_back(key);
  }
  for (const Key& key : abandoned) drop_hold(key);
}

void Leases::end_if_idle(Lease& lease) {
  const auto idle = Clock::now() - lease.last_active;
  if (lease.is_kept() && lease.holds.empty() && idle >= lease.keep) {
    end(lease, "nothing has used it for " + control::duration_text(lease.keep.count()));
  } else if (idle_limit_.count() != 0 && idle >= idle_limit_) {
    end(lease, text("it was idle for ", control::duration_text(idle_limit_.count()),
                    ", which is this server's --idle-limit. Ask for GPUs when they are needed"));
  }
}

// Of those that reserve nothing, only the newest is on notice: ending it may be enough for the
// others.
void Leases::end_those_over() {
  take_back_spare(pool_);
  const Ledger ledger(pool_);
  bool has_loose_one = false;
  for (auto next = pool_.leases.rbegin(); next != pool_.leases.rend(); ++next) {
    Lease& lease = next->second;
    const auto [words, must_end] = lease.has_ended ? Ledger::Excess() : ledger.excess_of(lease);
    if (!must_end || (!lease.reserves() && std::exchange(has_loose_one, true))) {
      lease.over_since.reset();
      if (!words.empty() && !std::exchange(lease.was_warned, true))
        warn(lease, text("goes on while no other needs the memory: ", words));
    } else if (!lease.over_since) {
      lease.over_since = Clock::now();
      warn(lease, text("ends in ", kLongestExcess.count(), " s unless it frees memory: ", words));
    } else if (Clock::now() - *lease.over_since >= kLongestExcess) {
      end(lease, words);
    }
  }
}

void Leases::tick() {
  drop_abandoned_holds();
  for (auto& [number, lease] : pool_.leases) end_if_idle(lease);
  end_those_over();
}

void Leases::collect() {
  std::erase_if(pool_.leases, [this](const auto& entry) {
    const Lease& lease = entry.second;
    if (lease.has_ended && lease.workers.empty()) remove_from_store(pool_, lease);
    return lease.has_ended && lease.workers.empty();
  });
}

}  // namespace rgpu::pool
