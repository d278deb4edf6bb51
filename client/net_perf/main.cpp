// rgpu-net-perf [--verify] [--json]: the program that `rgpu net-perf` runs under a lease. The shim
// is linked into it. It exits with 1 if a block went wrong, and with 125 if a call failed.

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <optional>

#include "client/connection/lease.hpp"
#include "client/net_perf/cuda.hpp"
#include "client/net_perf/link_alone.hpp"
#include "client/net_perf/measure.hpp"
#include "client/net_perf/verify.hpp"
#include "proto/base/say.hpp"

namespace rgpu::net_perf {
namespace {

struct Report {
  std::string server;
  std::string device;
  Latency latency{};
  std::vector<Rates> table{};
  std::optional<Findings> findings{};
};

std::string open_device() {
  CUcontext context = nullptr;
  std::array<char, 256> name{};
  require(cuInit(0), "start CUDA");
  require(cuDevicePrimaryCtxRetain(&context, 0), "open the device");
  require(cuCtxSetCurrent(context), "open the device");
  require(cuDeviceGetName(name.data(), name.size() - 1, 0), "name the device");
  return name.data();
}

void print_json(const Report& report) {
  using Json = nlohmann::ordered_json;
  auto rounded = [](double value, double steps) { return std::round(value * steps) / steps; };
  Json json{{"server", report.server},
            {"transport", transport_name()},
            {"device", report.device},
            {"encrypted", is_encrypted()},
            {"latency_us", rounded(report.latency.median_us, 100)},
            {"latency_p99_us", rounded(report.latency.p99_us, 100)},
            {"bandwidth", Json::array()}};
  for (const Rates& rates : report.table) {
    for (std::size_t route = 0; route < kRoutes.size(); ++route) {
      json["bandwidth"].push_back({{"memory", kRoutes[route].memory},
                                   {"direction", kRoutes[route].direction},
                                   {"bytes", rates.bytes},
                                   {"mb_per_s", rounded(rates.megabytes_per_second[route], 1000)}});
    }
  }
  if (const auto& found = report.findings) {
    json["verify"] = {{"blocks", found->blocks},
                      {"lost", found->lost},
                      {"reordered", found->reordered},
                      {"damaged", found->damaged}};
  }
  std::puts(json.dump(-1, ' ', false, Json::error_handler_t::replace).c_str());
}

void print_table(const Report& report) {
  std::printf("%s at %s, by %s\n", report.device.c_str(), report.server.c_str(), transport_name());
  std::printf("round trip: %.1f us (99%% within %.1f us)\n\n%8s", report.latency.median_us,
              report.latency.p99_us, "MB/s");
  for (const Route& route : kRoutes)
    std::printf("%17s", text(route.memory, " ", route.direction).c_str());
  for (const Rates& rates : report.table) {
    const bool large = rates.bytes >= 1 << 20;
    std::printf("\n%4zu %s", rates.bytes >> (large ? 20 : 10), large ? "MiB" : "KiB");
    for (const double rate : rates.megabytes_per_second) std::printf("%17.1f", rate);
  }
  std::puts("");
  if (const auto& found = report.findings) {
    std::puts(text("\nverified ", found->blocks, " blocks: ", found->lost, " lost, ",
                   found->reordered, " reordered, ", found->damaged, " damaged")
                  .c_str());
  }
}

int run(std::span<char*> flags) {
  auto given = [&](std::string_view flag) {
    return std::count(flags.begin(), flags.end(), flag) != 0;
  };
  const auto lease = client::Lease::from_environment();
  if (!lease)
    throw std::runtime_error("this program is a part of `rgpu net-perf`; run that instead");
  Report report{lease->server.str(), open_device()};
  report.latency = measure_latency();
  report.table = measure_rates();
  if (given("--verify")) report.findings = verify();
  given("--json") ? print_json(report) : print_table(report);
  if (!report.findings || report.findings->clean()) return 0;
  say("blocks did not arrive as they were sent. Do not use this link: compare with --transport "
      "tcp, "
      "and with RGPU_GPUDIRECT=0 on the server");
  return 1;
}

}  // namespace
}  // namespace rgpu::net_perf

int main(int argc, char** argv) {
  try {
    return rgpu::net_perf::run({argv, argv + argc});
  } catch (const std::exception& error) {
    rgpu::say(error.what());
    return 125;
  }
}
