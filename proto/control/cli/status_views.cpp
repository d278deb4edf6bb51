#include "proto/control/cli/status_views.hpp"

#include <nlohmann/json.hpp>

#include "proto/base/text.hpp"
#include "proto/link/channel.hpp"

namespace rgpu::control {
namespace {

std::uint64_t mib_up(std::uint64_t bytes) { return bytes / kMib + (bytes % kMib != 0 ? 1 : 0); }

}  // namespace

std::string shown(const std::string& words) {
  return printable(bytes_at(words.data(), words.size()));
}

std::string json_text(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string state_of(const Device& device, const Status& server) {
  if (!device.fault().empty()) return "faulty";
  return device.is_drained() || server.is_drained() ? "drained" : "ready";
}

std::string libraries_of(const Status& server) {
  std::vector<std::string> parts;
  for (const Library& library : server.libraries()) {
    parts.push_back(text(shown(library.name()), " ", shown(library.release())));
  }
  return joined(parts, ", ");
}

Json json_of(const Device& device, const Status& server) {
  auto known = [](bool is_known, const Json& value) { return is_known ? value : Json(); };
  return {
      {"index", device.index()},
      {"name", device.name()},
      {"uuid", device.uuid()},
      {"state", state_of(device, server)},
      {"fault", known(!device.fault().empty(), device.fault())},
      {"compute_capability", known(device.architecture() != 0, text(device.architecture() / 10, ".",
                                                                    device.architecture() % 10))},
      {"memory_mib", device.bytes() / kMib},
      {"reserved_mib", device.reserved_bytes() / kMib},
      {"used_mib", mib_up(device.used_bytes())},
      {"free_mib", device.free_bytes() / kMib},
      {"utilisation_percent",
       known(device.has_utilisation_percent(), device.utilisation_percent())},
      {"temperature_celsius", known(device.has_celsius(), device.celsius())},
      {"power_watts", known(device.has_milliwatts(), device.milliwatts() / 1000)}};
}

Json json_of(const LeaseStatus& lease) {
  Json shares = Json::array();
  for (const LeaseStatus::Share& share : lease.shares()) {
    shares.push_back({{"index", share.device()},
                      {"reserved_mib", share.reserved_bytes() / kMib},
                      {"used_mib", mib_up(share.used_bytes())}});
  }
  return {{"id", lease.id()},
          {"number", lease.number()},
          {"tenant", lease.tenant()},
          {"owner", lease.owner()},
          {"devices", shares},
          {"kept", lease.is_kept()},
          {"workers", lease.workers()},
          {"age_seconds", lease.age_seconds()},
          {"idle_seconds", lease.idle_seconds()}};
}

std::vector<std::string> lease_headings() {
  return {"LEASE", "TENANT", "OWNER", "GPUS", "RESERVED", "USED", "WORKERS", "KEPT", "AGE", "IDLE"};
}

std::vector<std::string> row_of(const LeaseStatus& lease) {
  std::vector<std::string> devices;
  std::uint64_t reserved = 0;
  std::uint64_t used = 0;
  for (const LeaseStatus::Share& share : lease.shares()) {
    devices.push_back(text(share.device()));
    reserved += share.reserved_bytes();
    used += share.used_bytes();
  }
  return {shown(lease.id()),
          shown(lease.tenant()),
          lease.owner().empty() ? "-" : shown(lease.owner()),
          joined(devices, ","),
          text(reserved / kMib, " MiB"),
          text(mib_up(used), " MiB"),
          text(lease.workers()),
          lease.is_kept() ? "yes" : "no",
          duration_text(lease.age_seconds()),
          duration_text(lease.idle_seconds())};
}

}  // namespace rgpu::control
