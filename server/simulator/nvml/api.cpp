// The CPU device's libnvidia-ml.so.1. A worker loads it as it would NVIDIA's, and is its only
// caller, so pointers are good and buffers are large. What is missing here is not supported.

#include <algorithm>
#include <cstdio>
#include <utility>

#include "proto/api/driver/driver_api.hpp"
#include "proto/api/nvml/nvml_api.hpp"
#include "proto/base/text.hpp"
#include "proto/base/uuid.hpp"
#include "server/simulator/device/limits.hpp"
#include "server/simulator/device/quirks.hpp"
#include "server/simulator/device/release.hpp"
#include "server/simulator/nvml/board.hpp"

using namespace rgpu;
using namespace rgpu::cpu;
using namespace rgpu::nvml;

namespace {

// A handle is the address of a device's ordinal.
using Device = const CUdevice*;
std::array<CUdevice, kMaxDevices> ordinals;
int device_count;

struct MemoryInfo {
  std::uint64_t total;
  std::uint64_t free;
  std::uint64_t used;
};

struct MemoryInfo2 {
  std::uint32_t version;
  std::uint64_t total;
  std::uint64_t reserved;
  std::uint64_t free;
  std::uint64_t used;
};

struct Utilisation {
  unsigned kernels;
  unsigned memory;
};

unsigned attribute(Device device, CUdevice_attribute which) {
  int value = 0;
  cuDeviceGetAttribute(&value, which, *device);
  return value;
}

// The buses count from 1, whichever devices this process sees.
std::vector<User> users_of(Device device) {
  return cpu::users_of(static_cast<int>(attribute(device, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID)) - 1);
}

std::string uuid_of(Device device) {
  CUuuid uuid{};
  cuDeviceGetUuid_v2(&uuid, *device);
  return cpu::uuid_prefix() + uuid_digits(uuid.bytes);
}

Result give_text(const std::string& words, char* buffer, unsigned capacity) {
  std::snprintf(buffer, capacity, "%s", words.c_str());
  return words.size() < capacity ? kSuccess : kInsufficientSize;
}

template <class T, class Value>
Result give(T* out, Value value) {
  *out = value;
  return kSuccess;
}

template <class Item>
Result give_list(const std::vector<Item>& items, unsigned* count, Item* list) {
  if (std::exchange(*count, items.size()) < items.size()) return kInsufficientSize;
  std::copy(items.begin(), items.end(), list);
  return kSuccess;
}

}  // namespace

extern "C" {

Result nvmlInit_v2() {
  if (cuInit(0) != CUDA_SUCCESS) return kDriverNotLoaded;
  cuDeviceGetCount(&device_count);
  for (int ordinal = 0; ordinal < device_count; ++ordinal) ordinals[ordinal] = ordinal;
  return kSuccess;
}

Result nvmlSystemGetDriverVersion(char* version, unsigned capacity) {
  return give_text(release().series, version, capacity);
}

Result nvmlSystemGetNVMLVersion(char* version, unsigned capacity) {
  return give_text(text(release().version / 1000, ".", release().series), version, capacity);
}

Result nvmlSystemGetCudaDriverVersion(int* version) { return give(version, release().version); }
Result nvmlSystemGetCudaDriverVersion_v2(int* version) { return give(version, release().version); }

Result nvmlDeviceGetHandleByUUID(const char* uuid, Device* device) {
  for (int ordinal = 0; ordinal < device_count; ++ordinal) {
    if (uuid_of(&ordinals[ordinal]) == uuid) return give(device, &ordinals[ordinal]);
  }
  return kNotFound;
}

Result nvmlDeviceGetUUID(Device device, char* uuid, unsigned capacity) {
  return give_text(uuid_of(device), uuid, capacity);
}

Result nvmlDeviceGetName(Device device, char* name, int capacity) {
  return cuDeviceGetName(name, capacity, *device) == CUDA_SUCCESS ? kSuccess : kUnknown;
}

Result nvmlDeviceGetCudaComputeCapability(Device device, int* major, int* minor) {
  give(major, attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR));
  return give(minor, attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
}

Result nvmlDeviceGetComputeMode(Device device, unsigned* mode) {
  return give(mode, attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE));
}

Result nvmlDeviceGetMemoryBusWidth(Device device, unsigned* bits) {
  return give(bits, attribute(device, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH));
}

Result nvmlDeviceIsMigDeviceHandle(Device, unsigned* is_mig) { return give(is_mig, 0); }

// In MHz. The types are graphics, multiprocessor, memory and video.
Result nvmlDeviceGetClockInfo(Device device, unsigned type, unsigned* clock) {
  if (type > 2) return type == 3 ? kNotSupported : kInvalidArgument;
  const auto rate =
      type == 2 ? CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE : CU_DEVICE_ATTRIBUTE_CLOCK_RATE;
  return give(clock, attribute(device, rate) / 1000);
}

Result nvmlDeviceGetMaxClockInfo(Device device, unsigned type, unsigned* clock) {
  return nvmlDeviceGetClockInfo(device, type, clock);
}

Result nvmlDeviceGetPciInfo_v3(Device device, PciInfo* info) {
  *info = {};
  info->bus = attribute(device, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID) % 256;
  std::snprintf(info->legacy_id.data(), info->legacy_id.size(), "0000:%02X:00.0", info->bus);
  std::snprintf(info->id.data(), info->id.size(), "00000000:%02X:00.0", info->bus);
  return kSuccess;
}

Result nvmlDeviceGetPciInfo_v2(Device device, PciInfo* info) {
  return nvmlDeviceGetPciInfo_v3(device, info);
}

Result nvmlDeviceGetPciInfo(Device device, PciInfo* info) {
  return nvmlDeviceGetPciInfo_v3(device, info);
}

// Each process may fill its own copy of the device, so the sum can pass the total.
Result nvmlDeviceGetMemoryInfo(Device device, MemoryInfo* memory) {
  std::uint64_t used = 0;
  for (const User& user : users_of(device)) used = std::min(used + user.bytes, kDeviceBytes);
  return give(memory, MemoryInfo{kDeviceBytes, kDeviceBytes - used, used});
}

Result nvmlDeviceGetMemoryInfo_v2(Device device, MemoryInfo2* memory) {
  if (memory->version != (2U << kVersionShift | sizeof *memory)) return kArgumentVersionMismatch;
  MemoryInfo plain{};
  nvmlDeviceGetMemoryInfo(device, &plain);
  return give(memory, MemoryInfo2{memory->version, plain.total, 0, plain.free, plain.used});
}

// An interpreted kernel reads memory for as long as it runs.
Result nvmlDeviceGetUtilizationRates(Device device, Utilisation* rates) {
  BusyTicks busy;
  for (const User& user : users_of(device)) busy |= user.busy;
  return give(rates, Utilisation{percent_of(busy), percent_of(busy)});
}

Result nvmlDeviceGetComputeRunningProcesses_v3(Device device, unsigned* count, Process* list) {
  std::vector<Process> processes;
  for (const User& user : users_of(device)) {
    constexpr std::uint32_t kBeyondAllPids = 1 << 22;
    const std::uint32_t pid = user.pid + (has(cpu::Quirk::kForeignPids) ? kBeyondAllPids : 0);
    processes.push_back({.pid = pid, .memory = user.bytes});
  }
  return give_list(processes, count, list);
}

Result nvmlDeviceGetGraphicsRunningProcesses_v3(Device, unsigned* count, Process*) {
  return give(count, 0);
}

Result nvmlDeviceGetMPSComputeRunningProcesses_v3(Device, unsigned* count, Process*) {
  return give(count, 0);
}

// One sample for each process that has run a kernel of late, taken now.
Result nvmlDeviceGetProcessUtilization(Device device, ProcessSample* list, unsigned* count,
                                       std::uint64_t since) {
  const std::uint64_t now =
      std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
  std::vector<ProcessSample> samples;
  for (const User& user : users_of(device)) {
    const unsigned percent = percent_of(user.busy);
    if (percent != 0 && now > since) samples.push_back({user.pid, 0, now, percent, percent});
  }
  return samples.empty() ? kNotFound : give_list(samples, count, list);
}
}
