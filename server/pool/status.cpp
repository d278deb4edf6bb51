#include "server/pool/status.hpp"

#include "proto/base/random.hpp"
#include "proto/control/cli/words.hpp"
#include "server/pool/facts.hpp"

namespace rgpu::pool {
namespace {

void describe(const Device& device, const Ledger& ledger, control::Device& entry) {
  entry.set_index(device.index);
  entry.set_name(device.name);
  entry.set_uuid(device.label);
  entry.set_bytes(device.bytes);
  entry.set_architecture(device.architecture);
  entry.set_reserved_bytes(ledger.of(device.index).reserved);
  entry.set_used_bytes(ledger.of(device.index).used);
  entry.set_free_bytes(ledger.free_on(device.index));
  entry.set_is_drained(device.is_drained);
  entry.set_fault(device.fault);
  const Reading& reading = device.reading;
  if (reading.utilisation_percent != Reading::kUnknown)
    entry.set_utilisation_percent(reading.utilisation_percent);
  if (reading.celsius != Reading::kUnknown) entry.set_celsius(reading.celsius);
  if (reading.milliwatts != Reading::kUnknown) entry.set_milliwatts(reading.milliwatts);
}

}  // namespace

control::Status status_of(Pool& pool, const Queue& queue) {
  static const auto id = random_value<std::uint64_t>();
  control::Status status;
  status.set_server_id(id);
  status.set_hostname(hostname());
  status.set_release(RGPU_RELEASE);
  status.set_cuda_version(pool.cuda_version);
  status.set_driver_version(pool.driver_version);
  status.set_has_rdma(pool.links.has_rdma());
  status.set_is_drained(pool.is_drained);
  status.set_waiting(queue.size());
  take_back_spare(pool);
  const Ledger ledger(pool);
  for (const Device& device : pool.devices) describe(device, ledger, *status.add_devices());
  for (const auto& [name, release] : library_releases()) {
    control::Library& library = *status.add_libraries();
    library.set_name(name);
    library.set_release(release);
  }
  for (const auto& [topic, words] : pool.warnings) status.add_warnings(words);
  return status;
}

void add_leases(const Pool& pool, const std::string& tenant, control::Status& status) {
  for (const auto& [number, lease] : pool.leases) {
    if (lease.has_ended || (!tenant.empty() && lease.who.tenant != tenant)) continue;
    control::LeaseStatus& entry = *status.add_leases();
    entry.set_id(lease.id);
    entry.set_number(number);
    entry.set_tenant(lease.who.tenant);
    entry.set_owner(lease.owner);
    entry.set_is_kept(lease.is_kept());
    entry.set_workers(lease.workers.size());
    entry.set_age_seconds(std::max<std::int64_t>(control::seconds_since_1970() - lease.granted, 0));
    entry.set_idle_seconds((Clock::now() - lease.last_active) / std::chrono::seconds(1));
    for (const Share& share : lease.shares) {
      control::LeaseStatus::Share& part = *entry.add_shares();
      part.set_device(share.device);
      part.set_reserved_bytes(share.bytes);
      part.set_used_bytes(used_by(lease, share.device));
    }
  }
}

}  // namespace rgpu::pool
