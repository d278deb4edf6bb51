// Where rgpu's parts are. They are found relative to the running program, so the tree can move.
#pragma once

#include <array>
#include <filesystem>
#include <stdexcept>

#include "proto/base/text.hpp"

namespace rgpu {

// `part` is relative to the root of the tree. For programs in bin/ only.
inline std::filesystem::path installed(const char* part) {
  auto path = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / part;
  if (!std::filesystem::exists(path)) {
    throw std::runtime_error(text(path.string(), " is missing. Keep bin/ and lib/ of an rgpu ",
                                  "installation together when you move it"));
  }
  return path;
}

inline constexpr const char* kDaemonPart = "bin/rgpud";
inline constexpr const char* kWorkerPart = "lib/rgpu/rgpu-worker";
inline constexpr const char* kNetPerfPart = "lib/rgpu/rgpu-net-perf";
inline constexpr const char* kEnterPart = "lib/rgpu/rgpu-enter";
inline constexpr const char* kToolsPart = "lib/rgpu/tools";
inline constexpr const char* kShimPart = "lib/rgpu/shim/libcuda.so.1";
inline constexpr const char* kAuditPart = "lib/rgpu/librgpu-audit.so";
inline constexpr const char* kLinkerPart = "lib/rgpu/link";
inline constexpr const char* kPythonPart = "lib/rgpu/python";
inline constexpr std::array kRuntimeParts{"lib/rgpu/runtime/libcudart.so.13",
                                          "lib/rgpu/runtime/libcudart.so.12"};
inline constexpr const char* kLibrariesPart = "lib/rgpu/libraries";
// Those of the forwarded libraries whose sonames CUDA 11.1 and older do not have.
inline constexpr std::array kNewLibraries{
    "libcublas.so.13", "libcublas.so.12", "libcublasLt.so.13", "libcublasLt.so.12", "libcudnn.so.9",
    "libcufft.so.12",  "libcufft.so.11",  "libcusolver.so.12", "libcusparse.so.12"};
inline constexpr const char* kCoveragePart = "lib/rgpu/coverage.txt";
inline constexpr const char* kCoverageJsonPart = "lib/rgpu/coverage.json";
inline constexpr const char* kCpuDevicePart = "lib/rgpu/cpu/libcuda.so.1";

// The exit status of rgpud, and of a worker's probe, when the driver offers no device.
inline constexpr int kExitNoDevice = 3;

// That of a self-test, when it could not tell.
inline constexpr int kExitNoVerdict = 4;

}  // namespace rgpu
