// Times round trips and blocking copies from pinned memory.
#pragma once

#include <array>
#include <cstddef>
#include <vector>

namespace rgpu::net_perf {

struct Latency {
  double median_us = 0;
  double p99_us = 0;
};

struct Route {
  const char* memory;     // the server's
  const char* direction;  // as the client sees it
};

inline constexpr std::array<Route, 4> kRoutes{
    {{"host", "upload"}, {"host", "download"}, {"device", "upload"}, {"device", "download"}}};

struct Rates {
  std::size_t bytes = 0;
  std::array<double, kRoutes.size()> megabytes_per_second{};
};

Latency measure_latency();

// By rising size, up to 64 MiB or until one copy would take seconds.
std::vector<Rates> measure_rates();

}  // namespace rgpu::net_perf
