#include "client/net_perf/measure.hpp"

#include <algorithm>
#include <chrono>
#include <functional>

#include "client/net_perf/cuda.hpp"
#include "client/net_perf/link_alone.hpp"

namespace rgpu::net_perf {
namespace {

constexpr std::array<std::size_t, 5> kSizes{4 << 10, 64 << 10, 1 << 20, 8 << 20, 64 << 20};
constexpr double kLongestCopySeconds = 0.5;

// In seconds, sorted. The first run pays for registrations, and is not counted.
std::vector<double> time_runs(const std::function<void()>& run, double for_seconds) {
  run();
  std::vector<double> times;
  for (double total = 0; times.size() < 3 || total < for_seconds;) {
    const auto began = std::chrono::steady_clock::now();
    run();
    times.push_back(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count());
    total += times.back();
  }
  std::sort(times.begin(), times.end());
  return times;
}

}  // namespace

Latency measure_latency() {
  const std::vector<double> times = time_runs(round_trip, 0.2);
  return {1e6 * times[times.size() / 2], 1e6 * times[times.size() * 99 / 100]};
}

std::vector<Rates> measure_rates() {
  const CUdeviceptr device = device_memory(kSizes.back());
  std::vector<Rates> table;
  double slowest_per_byte = 0;
  for (const std::size_t size : kSizes) {
    // A small copy's time is mostly latency, and says little of a large one's.
    if (size > (1 << 20) && slowest_per_byte * static_cast<double>(size) > kLongestCopySeconds)
      break;
    const std::span<std::byte> host = pinned_memory(size);
    std::fill(host.begin(), host.end(), std::byte{0x5a});
    const std::array<std::function<void()>, kRoutes.size()> copies{
        [&] { upload_to_host(host); }, [&] { download_from_host(host); },
        [&] { require(cuMemcpyHtoD_v2(device, host.data(), size), "copy to the device"); },
        [&] { require(cuMemcpyDtoH_v2(host.data(), device, size), "copy from the device"); }};

    Rates& rates = table.emplace_back(Rates{size});
    slowest_per_byte = 0;
    for (std::size_t route = 0; route < copies.size(); ++route) {
      const std::vector<double> times = time_runs(copies[route], 0.05);
      const double per_byte = times[times.size() / 2] / static_cast<double>(size);
      rates.megabytes_per_second[route] = 1e-6 / per_byte;
      slowest_per_byte = std::max(slowest_per_byte, per_byte);
    }
  }
  return table;
}

}  // namespace rgpu::net_perf
