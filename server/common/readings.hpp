// What rgpud learns from its watcher, the process that has NVML open for it. Each byte from rgpud
// is answered with Readings, and then as many Holdings as those say.
#pragma once

#include "server/common/worker_config.hpp"

namespace rgpu {

struct Reading {
  static constexpr std::uint32_t kUnknown = UINT32_MAX;

  std::uint32_t minor = kUnknown;  // N of /dev/nvidiaN
  std::uint32_t utilisation_percent = kUnknown;
  std::uint32_t celsius = kUnknown;
  std::uint32_t milliwatts = kUnknown;
  std::uint64_t uncorrected_errors = 0;  // since the driver was loaded
  std::uint32_t fatal_xid = 0;           // one that came since the last Readings
  std::uint32_t is_lost = 0;
};

struct Readings {
  std::array<char, 256> failure{};  // why there is no NVML
  std::array<char, 96> driver_version{};
  std::array<Reading, kMaxServedDevices> devices{};
  std::uint64_t holdings = 0;
};

struct Holding {
  std::uint32_t device = 0;
  std::uint32_t pid = 0;
  std::uint64_t bytes = 0;
};

}  // namespace rgpu
