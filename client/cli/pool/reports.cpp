#include "client/cli/pool/reports.hpp"

#include <nlohmann/json.hpp>

#include "client/cli/lease/ranking.hpp"
#include "proto/base/say.hpp"
#include "proto/base/text.hpp"
#include "proto/control/cli/status_views.hpp"

namespace rgpu::cli {
namespace {

using control::Json;
using control::kMib;
using control::shown;
using control::Status;
using control::Table;
using Servers = std::vector<Contact*>;

enum Health : int { kHealthy = 0, kDegraded = 1, kDown = 2 };

std::string mib(std::uint64_t bytes) { return text(bytes / kMib, " MiB"); }

std::string state_of(const Contact& server) {
  if (server.status() != nullptr) return server.status()->is_drained() ? "drained" : "ready";
  return server.trouble && server.trouble->kind == Trouble::kUnreachable ? "unreachable"
                                                                         : "refused";
}

std::string cause_of(const Contact& server) {
  return server.trouble ? server.trouble->cause : "its answer is not a status";
}

Health health_of(const Servers& servers) {
  std::size_t ready = 0;
  std::size_t not_ready = 0;
  for (const Contact* server : servers) {
    if (server->status() == nullptr) {
      ++not_ready;
      continue;
    }
    for (const control::Device& device : server->status()->devices()) {
      ++(state_of(device, *server->status()) == "ready" ? ready : not_ready);
    }
  }
  return ready == 0 ? kDown : not_ready != 0 ? kDegraded : kHealthy;
}

const char* name_of(Health health) { return std::array{"healthy", "degraded", "down"}[health]; }

Json json_of(const Contact& server, const Options& options) {
  Json entry{{"address", (server.line ? server.line->address() : server.named).str()},
             {"name", server.named.str()},
             {"state", state_of(server)},
             {"error", server.status() == nullptr ? Json(cause_of(server)) : Json()},
             {"devices", Json::array()},
             {"libraries", Json::array()},
             {"leases", Json::array()},
             {"warnings", Json::array()}};
  if (server.status() == nullptr) return entry;
  const Status& status = *server.status();
  entry.update(
      {{"hostname", status.hostname()},
       {"release", status.release()},
       {"cuda_version", control::cuda_version_text(status.cuda_version())},
       {"driver_version", status.driver_version().empty() ? Json() : Json(status.driver_version())},
       {"has_rdma", status.has_rdma()},
       {"link", name_of(likely_link(server, options))},
       {"answer_ms", std::chrono::duration<double, std::milli>(server.delay).count()},
       {"waiting", status.waiting()}});
  for (const control::Device& device : status.devices())
    entry["devices"].push_back(json_of(device, status));
  for (const control::Library& library : status.libraries())
    entry["libraries"].push_back({{"name", library.name()}, {"release", library.release()}});
  for (const control::LeaseStatus& lease : status.leases())
    entry["leases"].push_back(json_of(lease));
  for (const std::string& warning : status.warnings()) entry["warnings"].push_back(warning);
  return entry;
}

std::string list(const Servers& servers, const Options& options) {
  Table devices{{"SERVER", "GPU", "NAME", "MEMORY", "FREE", "STATE"}};
  Table hosts{{"SERVER", "HOST", "LINK", "CUDA", "DRIVER", "WAITING", "LIBRARIES"}};
  auto or_dash = [](const std::string& words) { return words.empty() ? "-" : shown(words); };
  for (const Contact* server : servers) {
    const Status& status = *server->status();
    hosts.push_back(
        {server->name(), shown(status.hostname()), name_of(likely_link(*server, options)),
         control::cuda_version_text(status.cuda_version()), or_dash(status.driver_version()),
         text(status.waiting()), or_dash(libraries_of(status))});
    for (const control::Device& device : status.devices()) {
      devices.push_back({server->name(), text(device.index()), shown(device.name()),
                         mib(device.bytes()), mib(device.free_bytes()), state_of(device, status)});
    }
  }
  return text(control::aligned(devices), "\n", control::aligned(hosts));
}

std::string smi(const Servers& servers) {
  Table devices{
      {"SERVER", "GPU", "NAME", "MEMORY", "RESERVED", "USED", "BUSY", "TEMP", "POWER", "STATE"}};
  Table leases{control::lease_headings()};
  leases.front().insert(leases.front().begin(), "SERVER");
  auto known = [](bool is_known, std::uint32_t value, const char* unit) {
    return is_known ? text(value, unit) : "-";
  };
  for (const Contact* server : servers) {
    const Status& status = *server->status();
    for (const control::Device& device : status.devices()) {
      devices.push_back({server->name(), text(device.index()), shown(device.name()),
                         mib(device.bytes()), mib(device.reserved_bytes()),
                         mib(device.used_bytes() + kMib - 1),
                         known(device.has_utilisation_percent(), device.utilisation_percent(), "%"),
                         known(device.has_celsius(), device.celsius(), " C"),
                         known(device.has_milliwatts(), device.milliwatts() / 1000, " W"),
                         state_of(device, status)});
    }
    for (const control::LeaseStatus& lease : status.leases()) {
      auto& row = leases.emplace_back(row_of(lease));
      row.insert(row.begin(), server->name());
    }
  }
  return control::aligned(devices) + (leases.size() > 1 ? "\n" + control::aligned(leases) : "");
}

std::string health(const Servers& servers) {
  Table table{{"SERVER", "PART", "STATE", "DETAIL"}};
  for (const Contact* server : servers) {
    const Status* status = server->status();
    table.push_back({server->name(), "rgpud", state_of(*server),
                     status != nullptr ? text("release ", shown(status->release()), ", ",
                                              status->waiting(), " waiting")
                                       : cause_of(*server)});
    if (status == nullptr) continue;
    for (const std::string& warning : status->warnings())
      table.push_back({server->name(), "rgpud", "warning", shown(warning)});
    for (const control::Device& device : status->devices()) {
      table.push_back({server->name(), text("GPU ", device.index()), state_of(device, *status),
                       shown(device.fault().empty() ? device.name() : device.fault())});
    }
  }
  return text(control::aligned(table), "\nthe pool is ", name_of(health_of(servers)), "\n");
}

}  // namespace

int report(control::Loop& loop, const Options& options, const std::vector<Address>& servers) {
  Discovery discovery(loop, servers, options.token());
  control::Request look;
  look.mutable_look();
  discovery.run(look);
  const Servers all = discovery.servers();
  Servers answered;
  for (Contact* server : all) {
    if (server->status() != nullptr) {
      answered.push_back(server);
      if (const std::string words = server->wire_mismatch(); !words.empty())
        say(text("warning: ", server->name(), " cannot run your programs, because ", words));
    } else if (options.action != Action::kHealth && server->trouble) {
      say(server->trouble->sentence(server->name()));
    }
  }
  if (options.as_json) {
    Json entries = Json::array();
    for (const Contact* server : all) entries.push_back(json_of(*server, options));
    control::print(control::json_text({{"health", name_of(health_of(all))}, {"servers", entries}}));
  } else if (options.action == Action::kHealth) {
    control::print(health(all));
  } else if (!answered.empty()) {
    control::print(options.action == Action::kList ? list(answered, options) : smi(answered));
  }
  if (options.action == Action::kHealth) return health_of(all);
  return answered.empty() ? kExitFailure : 0;
}

}  // namespace rgpu::cli
