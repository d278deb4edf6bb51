#include "server/pool/ledger.hpp"

#include "proto/base/text.hpp"
#include "proto/control/cli/words.hpp"

namespace rgpu::pool {
namespace {

using control::kMib;

std::uint64_t less(std::uint64_t a, std::uint64_t b) { return a - std::min(a, b); }

std::uint64_t firm_of(const Worker& worker, std::uint32_t device) {
  return worker.granted[firm_account(device)] + worker.overhead[device];
}

// A quota gives way to what the driver takes by itself, but not to a module's variables of any
// size.
constexpr std::uint64_t kMostOverQuota = 2048 * kMib;

// The driver takes more for a process after it has filled its share: for each kernel's first
// launch, for streams and for libraries' handles. So some is held back, by what it has taken so
// far.
std::uint64_t headroom(const Lease& lease, std::uint32_t device, std::uint64_t limit) {
  constexpr std::uint64_t kMostForProcess = 256 * kMib;
  std::uint64_t bytes = 0;
  for (const Worker& worker : lease.workers)
    bytes += std::min(worker.overhead[device] / 2, kMostForProcess);
  return std::min(bytes, limit / 8);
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
  if (bytes != 0) worker.is_settled = false;
  if (account < kMaxServedDevices)
    worker.peak[account] = std::max(worker.peak[account], worker.granted[account]);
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
      if (!lease.has_ended || !lease.workers.empty()) ++device.leases;
      if (lease.reserves()) {
        device.excess += less(used, share.bytes);
        continue;
      }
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
  if (is_closed(device)) return 0;
  return less(pool_.devices[device].bytes, of(device).reserved + of(device).loose);
}

bool Ledger::is_closed(std::uint32_t device) const {
  return pool_.devices[device].is_exclusive && of(device).leases != 0;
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
  const std::uint64_t bytes = pool_.devices[device].bytes;
  if (lease.reserves()) {
    const std::uint64_t held_back =
        share->bytes < bytes ? headroom(lease, device, share->bytes) : 0;
    return less(share->bytes, used_by(lease, device) + held_back);
  }

  // Where nothing is reserved, managed memory may exceed the device, as it may without rgpu.
  const bool is_shared = of(device).loose_firm != firm_of(worker, device);
  std::uint64_t on_device = kNoLimit;
  if (of(device).reserved != 0) {
    const std::uint64_t unreserved = less(bytes, of(device).reserved + of(device).excess);
    on_device = less(unreserved, of(device).loose + headroom(lease, device, unreserved));
  } else if (account == firm_account(device) && is_shared && bytes != 0) {
    on_device = less(bytes, of(device).loose_firm);
  }
  return std::min(on_device, quota_left(lease.who));
}

Ledger::Excess Ledger::excess_of(const Lease& lease) const {
  const TenantSums tenant = of(lease.who.tenant);
  Excess harmless;
  for (const auto& [device, reserved] : lease.shares) {
    const std::uint64_t used = used_by(lease, device);
    const DeviceSums& sums = of(device);
    if (used <= reserved) continue;
    const std::uint64_t bytes = pool_.devices[device].bytes;
    const std::string holds = text("it holds ", (used + kMib - 1) / kMib, " MiB of GPU ", device);
    if (lease.reserves()) {
      const bool is_needed = sums.reserved != reserved && sums.reserved + sums.excess > bytes;
      harmless.words = text(holds, ", and its share is ", reserved / kMib, " MiB",
                            is_needed ? "; others have reserved the rest" : "",
                            ". Contexts, modules and libraries count too: ask for more");
      if (is_needed) return {harmless.words, true};
    } else if (sums.reserved != 0 && sums.reserved + sums.loose > bytes) {
      return {text(holds, ", which others have reserved. Ask for a share with -n, -p or -m"), true};
    }
    const std::uint64_t over_quota =
        less(std::max(tenant.used, tenant.reserved + tenant.loose), lease.who.quota);
    if (lease.who.quota != 0 && over_quota != 0) {
      harmless.words = text(holds, ", and its tenant is over its quota of ", lease.who.quota / kMib,
                            " MiB. Run fewer programs at once");
      if (over_quota > kMostOverQuota) return {harmless.words, true};
    }
  }
  return harmless;
}

}  // namespace rgpu::pool
