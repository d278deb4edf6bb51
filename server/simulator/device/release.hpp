// The release of NVIDIA's driver that the device presents itself as.
#pragma once

#include <array>
#include <string_view>
#include <utility>

#include "proto/api/driver/driver_api.hpp"
#include "proto/base/settings.hpp"

namespace rgpu::cpu {

inline constexpr const char* kReleaseVariable = "RGPU_CPU_DRIVER";

struct Release {
  std::string_view name;
  int version;
  const char* series;  // programs compare it as numbers
  std::pair<int, int> newest_ptx;
  int architecture;  // one that such a driver knows; 8.9 and 12.0 have the same launch limits
};

// The first is the default, and takes the PTX of the toolkit that this was built with.
inline constexpr std::array kReleases{
    Release{"13.0", 13000, "580.0.0", {9, (CUDA_VERSION - 13000) / 10}, 120},
    Release{"12.8", 12080, "570.0.0", {8, 7}, 120},
    Release{"12.4", 12040, "550.0.0", {8, 4}, 89},
    Release{"11.8", 11080, "520.0.0", {7, 8}, 89},
};

// Null if the setting names none, and then cuInit fails.
inline const Release* chosen_release() {
  static const Release* const chosen = []() -> const Release* {
    const std::string_view name = setting(kReleaseVariable);
    for (const Release& release : kReleases) {
      if (name.empty() || name == release.name) return &release;
    }
    return nullptr;
  }();
  return chosen;
}

inline const Release& release() {
  const Release* chosen = chosen_release();
  return chosen != nullptr ? *chosen : kReleases.front();
}

}  // namespace rgpu::cpu
