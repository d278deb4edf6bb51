#include "client/cli/doctor/transfer.hpp"

#include <nlohmann/json.hpp>

#include "client/cli/capture.hpp"
#include "client/cli/run/link_choice.hpp"
#include "proto/base/own_tree.hpp"
#include "proto/base/text.hpp"
#include "proto/control/cli/status_views.hpp"

namespace rgpu::cli::doctor {
namespace {

using client::Transport;
using control::Json;

constexpr const char* kTransferCheck = "transfer";

// net-perf uses the first device that it is given.
bool has_room(const Server& server) {
  for (const control::Device& device : server.status.devices()) {
    if (state_of(device, server.status) == "ready")
      return device.free_bytes() >= 128 * control::kMib;
  }
  return false;
}

struct Speed {
  std::string str() const {
    return text(std::llround(megabytes_per_second), " MB/s and a round trip of ",
                std::llround(latency_us), " us by ", link,
                is_encrypted ? ", encrypted" : ", not encrypted",
                link == "shm" ? " but inside this host" : "");
  }

  std::string link;
  bool is_encrypted = false;
  double latency_us = 0;
  double megabytes_per_second = 0;  // the best to or from the server's host memory
};

// Throws std::runtime_error.
Speed measure(const Options& options, const Server& server, const std::string& links) {
  std::vector<std::string> command{
      own_tree() + "/bin/rgpu", "net-perf",    "--json", "--verify", "--server",
      server.address.str(),     "--transport", links};
  if (!options.rdma_port.empty())
    command.insert(command.end(), {"--rdma-device", options.rdma_port});
  if (options.consent.plain_tcp()) command.emplace_back("--insecure-data");
  const Captured run = capture(command, 120, [&] {
    if (const auto token = options.token()) setenv(kTokenVariable, token->str().c_str(), 1);
  });
  if (run.wait_status != 0) throw std::runtime_error(run.complaint());
  const Json report = Json::parse(run.output);
  Speed speed{report.at("transport"), report.at("encrypted"), report.at("latency_us")};
  for (const Json& copy : report.at("bandwidth")) {
    if (copy.at("memory") != "host") continue;
    speed.megabytes_per_second = std::max<double>(speed.megabytes_per_second, copy.at("mb_per_s"));
  }
  return speed;
}

std::string why_barred_at(const Server& server, Transport transport, const Options& options) {
  return why_barred(transport, server.status.links(), options.consent);
}

void compare(const Options& options, const Server& server, Findings& findings) {
  const Speed rdma = measure(options, server, "rdma");
  if (!server.address.path.empty() || !why_barred_at(server, Transport::kTcp, options).empty())
    return findings.ok(kTransferCheck, text(server.name, ": ", rdma.str()));
  const Speed tcp = measure(options, server, "tcp");
  const std::string words = text(server.name, ": ", rdma.str(), "; ", tcp.str());
  if (rdma.megabytes_per_second > tcp.megabytes_per_second)
    return findings.ok(kTransferCheck, words);
  findings.warn(kTransferCheck,
                text("RDMA is no faster than TCP to ", words, ". vSphere carries PVRDMA over ",
                     "TCP unless both hosts have an RDMA card as the distributed switch's ",
                     "uplink, so check those; or use --transport tcp"));
}

}  // namespace

void check_transfer(const Options& options, const std::vector<Server>& servers, bool has_rdma,
                    Findings& findings) try {
  auto merit = [&](const Server& server) {
    return std::pair(has_room(server), has_rdma && server.status.has_rdma());
  };
  const auto server = std::ranges::max_element(servers, {}, merit);
  if (server == servers.end() || !has_room(*server)) {
    return findings.skip(kTransferCheck, "no server has a GPU with room for one");
  }
  std::vector<Transport> others = options.transports;
  std::erase(others, Transport::kRdma);
  const std::string bar = why_barred_at(*server, Transport::kRdma, options);
  if (has_rdma && ((server->status.has_rdma() && bar.empty()) || others.empty()))
    return compare(options, *server, findings);
  if (others.empty()) return findings.skip(kTransferCheck, "RDMA does not work here");
  if (has_rdma && server->status.has_rdma()) {
    findings.warn(kTransferCheck, text("RDMA to ", server->name, " is not used, because ", bar));
  } else if (has_rdma && std::ranges::count(server->status.links().withheld(), "rdma") == 0) {
    findings.warn(kTransferCheck,
                  text(server->name, " has no RDMA port that is up, so RDMA is not used. ",
                       "Run rgpud check there"));
  }
  findings.ok(kTransferCheck,
              text(server->name, ": ", measure(options, *server, names_of(others)).str()));
} catch (const std::exception& error) {
  findings.fail(kTransferCheck, error.what());
}

}  // namespace rgpu::cli::doctor
