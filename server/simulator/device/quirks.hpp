// Ways of some GPUs and hosts that the CPU device has only when RGPU_CPU_QUIRKS lists them.
#pragma once

#include <algorithm>
#include <array>

#include "proto/base/settings.hpp"
#include "proto/base/text.hpp"

namespace rgpu::cpu {

inline constexpr const char* kQuirksVariable = "RGPU_CPU_QUIRKS";

enum class Quirk {
  kOverheads,
  kForeignPids,
  kMigrations,
  kNoConcurrentAccess,
  kRegistrationWaits,
  kDeviceFile,
  kExclusiveProcess,
  kMig,
  kMps
};
inline constexpr std::array<std::string_view, 9> kQuirkNames{"overheads",
                                                             "foreign-pids",
                                                             "migrations",
                                                             "no-concurrent-access",
                                                             "registration-waits",
                                                             "device-file",
                                                             "exclusive-process",
                                                             "mig",
                                                             "mps"};

inline bool has(Quirk quirk) {
  static const unsigned chosen = [] {
    unsigned bits = 0;
    for (const std::string_view name : split(setting(kQuirksVariable), ','))
      bits |= 1U << (std::ranges::find(kQuirkNames, name) - kQuirkNames.begin());
    return bits;
  }();
  return (chosen >> static_cast<unsigned>(quirk) & 1U) != 0;
}

// With Quirk::kOverheads. The context's is an H100's; a module's and a handle's vary there.
inline constexpr std::size_t kContextBytes = 520 << 20;
inline constexpr std::size_t kModuleBytes = 2 << 20;
inline constexpr std::size_t kLibraryHandleBytes = 64 << 20;

inline const char* uuid_prefix() { return has(Quirk::kMig) ? "MIG-" : "GPU-"; }

}  // namespace rgpu::cpu
