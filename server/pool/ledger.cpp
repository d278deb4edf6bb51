#include "server/pool/ledger.hpp"

#include "proto/control/words.hpp"
#include "proto/text.hpp"

namespace rgpu::pool {
namespace {

using control::kMib;

std::uint64_t less(std::uint64_t a, std::uint64_t b) { return a - std::min(a, b); }

std::uint64_t firm_of(const Worker& worker, std::uint32_t device) {
  return worker.granted[firm_account(device)] + worker.overhead[device];
}

void take_back(Worker& worker, Account account) {
  Tally& tally = *worker.tally();
  if (tally.spare[account] == 0) return;
  worker.granted[account] = less(worker.granted[account], tally.spare[account].exchange(0));
  tally.granted[account] = worker.granted[account];
}

}  // namespace

void take_back_spare(Worker& worker, const Lease& lease) {
  if (worker.tally() == nullptr) return;
  take_back(worker, kPinnedAccount);
  for (const Share& share : lease.shares) {
    take_back(worker, firm_account(share.device));
    take_back(worker, soft_account(share.device));
  }
}

void take_back_spare(Pool& pool) {
  for (auto& [number, lease] : pool.leases) {
    for (Worker& worker : lease.workers) take_back_spare(worker, lease);
  }
}

void add_to_grant(Worker& worker, Account account, std::uint64_t bytes) {
  worker.tally()->granted[account] = worker.granted[account] += bytes;
  if (account == kPinnedAccount) return;
  const std::uint32_t device = device_of(account);
  worker.peak[device] = std::max(worker.peak[device], worker.granted[firm_account(device)] +
                                                          worker.granted[soft_account(device)]);
}

std::uint64_t used_by(const Lease& lease, std::uint32_t device) {
  std::uint64_t bytes = 0;
  for (const Worker& worker : lease.workers)
    bytes += firm_of(worker, device) + worker.granted[soft_account(device)];
  return bytes;
}

Ledger::Ledger(const Pool& pool) : pool_(pool), devices_(pool.devices.size()) {
  for (const auto& [number, lease] : pool.leases) {
    TenantSums& tenant = tenants_[lease.who.tenant];
    if (!lease.has_ended) ++tenant.leases;
    for (const Worker& worker : lease.workers) {
      tenant.pinned += worker.granted[kPinnedAccount];
      if (!worker.is_leaving) ++tenant.workers;
    }
    for (const Share& share : lease.shares) {
      DeviceSums& device = devices_[share.device];
      const std::uint64_t used = used_by(lease, share.device);
      device.reserved += share.bytes;
      tenant.reserved += share.bytes;
      device.used += used;
      tenant.used += used;
      if (lease.reserves()) continue;
      device.loose += used;
      tenant.loose += used;
      for (const Worker& worker : lease.workers) device.loose_firm += firm_of(worker, share.device);
    }
  }
}

Ledger::TenantSums Ledger::of(const std::string& tenant) const {
  const auto found = tenants_.find(tenant);
  return found != tenants_.end() ? found->second : TenantSums{};
}

std::uint64_t Ledger::free_on(std::uint32_t device) const {
  return less(pool_.devices[device].bytes, of(device).reserved + of(device).loose);
}

std::uint64_t Ledger::quota_left(const Credentials& who) const {
  const TenantSums sums = of(who.tenant);
  return who.quota != 0 ? less(who.quota, sums.reserved + sums.loose) : kNoLimit;
}

std::uint64_t Ledger::room(const Lease& lease, const Worker& worker, Account account) const {
  if (account == kPinnedAccount) {
    const std::uint64_t limit = pool_.limits_of(lease.who).pinned_bytes;
    return limit != 0 ? less(limit, of(lease.who.tenant).pinned) : kNoLimit;
  }
  const std::uint32_t device = device_of(account);
  const auto share = std::ranges::find(lease.shares, device, &Share::device);
  if (share == lease.shares.end()) return 0;
  if (lease.reserves()) return less(share->bytes, used_by(lease, device));

  // Where nothing is reserved, managed memory may exceed the device, as it may without rgpu.
  const std::uint64_t bytes = pool_.devices[device].bytes;
  const bool is_shared = of(device).loose_firm != firm_of(worker, device);
  std::uint64_t on_device = kNoLimit;
  if (of(device).reserved != 0) {
    on_device = free_on(device);
  } else if (account == firm_account(device) && is_shared && bytes != 0) {
    on_device = less(bytes, of(device).loose_firm);
  }
  return std::min(on_device, quota_left(lease.who));
}

std::string Ledger::excess_of(const Lease& lease) const {
  const TenantSums tenant = of(lease.who.tenant);
  for (const auto& [device, reserved] : lease.shares) {
    const std::uint64_t used = used_by(lease, device);
    const DeviceSums& sums = of(device);
    auto holds = [used, device = device] {
      return text("it holds ", (used + kMib - 1) / kMib, " MiB of GPU ", device);
    };
    if (lease.reserves() && used > reserved) {
      return text(holds(), ", and its share is ", reserved / kMib, " MiB. Contexts, modules and ",
                  "libraries count too: ask for more");
    }
    if (lease.reserves() || used == 0) continue;
    if (sums.reserved != 0 && sums.reserved + sums.loose > pool_.devices[device].bytes) {
      return text(holds(), ", which others have reserved. Ask for a share with -n, -p or -m");
    }
    if (lease.who.quota != 0 && tenant.reserved + tenant.loose > lease.who.quota) {
      return text(holds(), ", and its tenant is over its quota of ", lease.who.quota / kMib,
                  " MiB. Run fewer programs at once");
    }
  }
  return {};
}

}  // namespace rgpu::pool
