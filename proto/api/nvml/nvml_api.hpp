// The part of NVML's interface that rgpu has to understand. No toolkit is needed for it.
#pragma once

#include <array>
#include <cstdint>

namespace rgpu::nvml {

// nvmlReturn_t.
enum Result : std::int32_t {
  kSuccess = 0,
  kUninitialized = 1,
  kInvalidArgument = 2,
  kNotSupported = 3,
  kNotFound = 6,
  kInsufficientSize = 7,
  kDriverNotLoaded = 9,
  kGpuIsLost = 15,
  kNoMemory = 20,
  kArgumentVersionMismatch = 25,
  kUnknown = 999,
};

// The first word of a versioned struct has its size below its version.
inline constexpr std::uint32_t kVersionShift = 24;
constexpr std::uint32_t size_in(std::uint32_t version) { return version % (1U << kVersionShift); }

// nvmlPciInfo_t.
struct PciInfo {
  std::array<char, 16> legacy_id;
  std::uint32_t domain;
  std::uint32_t bus;
  std::uint32_t device;
  std::uint32_t device_id;
  std::uint32_t subsystem_id;
  std::array<char, 32> id;
};

// nvmlProcessInfo_t. The first release's ends after `memory`.
struct Process {
  std::uint32_t pid = 0;
  std::uint32_t padding = 0;
  std::uint64_t memory = 0;
  std::uint32_t gpu_instance = UINT32_MAX;
  std::uint32_t compute_instance = UINT32_MAX;
};

// nvmlProcessUtilizationSample_t.
struct ProcessSample {
  std::uint32_t pid = 0;
  std::uint32_t padding = 0;
  std::uint64_t time_us = 0;
  std::uint32_t kernel_percent = 0;
  std::uint32_t memory_percent = 0;
  std::uint32_t encoder_percent = 0;
  std::uint32_t decoder_percent = 0;
};

// nvmlEventData_t.
struct Event {
  void* device = nullptr;
  std::uint64_t type = 0;
  std::uint64_t data = 0;
  std::uint32_t gpu_instance = 0;
  std::uint32_t compute_instance = 0;
};
inline constexpr std::uint64_t kXidEvent = 8;

static_assert(sizeof(PciInfo) == 68 && sizeof(Process) == 24 && sizeof(ProcessSample) == 32);

}  // namespace rgpu::nvml
