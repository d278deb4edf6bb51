// rgpu-net-perf [--verify] [--json]: the program that `rgpu net-perf` runs under a lease. The shim
// is linked into it. It exits with 1 if a block went wrong, and with 125 if a call failed.

#include <algorithm>
#include <cinttypes>
#include <cstdio>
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

std::string json_string(std::string_view words) {
  std::string out = "\"";
  for (const char letter : words) {
    std::array<char, 8> escaped{letter};
    if (letter == '"' || letter == '\\' || static_cast<unsigned char>(letter) < ' ') {
      std::snprintf(escaped.data(), escaped.size(), "\\u%04x", letter);
    }
    out += escaped.data();
  }
  return out + '"';
}

void print_json(const Report& report) {
  std::printf(R"({"server": %s, "transport": "%s", "device": %s, )",
              json_string(report.server).c_str(), transport_name(),
              json_string(report.device).c_str());
  std::printf(R"("encrypted": %s, )", is_encrypted() ? "true" : "false");
  std::printf(R"("latency_us": %.2f, "latency_p99_us": %.2f, "bandwidth": [)",
              report.latency.median_us, report.latency.p99_us);
  const char* separator = "";
  for (const Rates& rates : report.table) {
    for (std::size_t route = 0; route < kRoutes.size(); ++route) {
      std::printf(R"(%s{"memory": "%s", "direction": "%s", "bytes": %zu, "mb_per_s": %.3f})",
                  std::exchange(separator, ", "), kRoutes[route].memory, kRoutes[route].direction,
                  rates.bytes, rates.megabytes_per_second[route]);
    }
  }
  std::fputs("]", stdout);
  if (const auto& found = report.findings) {
    std::printf(R"(, "verify": {"blocks": %)" PRIu64 R"(, "lost": %)" PRIu64
                R"(, "reordered": %)" PRIu64 R"(, "damaged": %)" PRIu64 "}",
                found->blocks, found->lost, found->reordered, found->damaged);
  }
  std::puts("}");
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
