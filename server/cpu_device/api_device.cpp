// Initialisation, and what a device says about itself.
#include <pthread.h>

#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "proto/say.hpp"
#include "proto/text.hpp"
#include "server/cpu_device/call.hpp"

using namespace rgpu;
using namespace rgpu::cpu;

namespace {

int device_count_from_environment() {
  const char* setting = std::getenv("RGPU_CPU_DEVICES");
  if (setting == nullptr || *setting == '\0') return 1;
  const std::string_view digits = setting;
  int count = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), count);
  if (error != std::errc() || end != digits.end() || count < 0 || count > kMaxDevices) {
    say(text("RGPU_CPU_DEVICES is '", digits, "'; set it to a number from 0 to ", kMaxDevices));
    throw Failure{CUDA_ERROR_INVALID_VALUE};
  }
  return count;
}

CUresult initialise() noexcept try {
  const int count = device_count_from_environment();
  if (count == 0) return CUDA_ERROR_NO_DEVICE;
  if (!driver().memory.reserve(count)) {
    say(text("the CPU device cannot reserve its addresses (", errno_text(errno),
             "); raise `ulimit -v` or lower RGPU_CPU_DEVICES"));
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  for (CUdevice device = 0; device < count; ++device) {
    const auto primary = driver().primary_contexts.emplace_back(std::make_shared<Context>());
    primary->device = device;
    primary->is_primary = true;
    driver().contexts.add(primary);
  }
  pthread_atfork(nullptr, nullptr, [] { is_initialised = false; });
  is_initialised = true;
  return CUDA_SUCCESS;
} catch (...) {
  return result_of_exception();
}

int bus_of(CUdevice device) { return device + 1; }

// Whatever is not listed is a feature that the device lacks, or a limit of such a feature.
int attribute_of(CUdevice device, CUdevice_attribute attribute) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return kArchitecture / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      return kArchitecture % 10;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return kMaxBlockThreads;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z:
      return kMaxBlock[attribute - CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X];
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z:
      return kMaxGrid[attribute - CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X];
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK:
      return kSharedBytes;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      return kSharedBytesOptIn;
    case CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK:
      return kReservedSharedBytes;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
      return kProcessorSharedBytes;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
      return kProcessorThreads;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR:
      return kProcessorBlocks;
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR:
      return kProcessorRegisters;
    case CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY:
      return kConstantBytes;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
    case CU_DEVICE_ATTRIBUTE_TEXTURE_PITCH_ALIGNMENT:
      return ptx::kWarpSize;
    case CU_DEVICE_ATTRIBUTE_MAX_PITCH:
      return kMaxPitch;
    case CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT:
    case CU_DEVICE_ATTRIBUTE_SURFACE_ALIGNMENT:
      return kAllocationUnit;
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE:
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE:
      return 1'000'000;  // kHz, as %clock counts nanoseconds
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH:
      return 64;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE:
      return 1 << 20;
    case CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT:
      return 2;
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
      return bus_of(device);
    case CU_DEVICE_ATTRIBUTE_MULTI_GPU_BOARD_GROUP_ID:
      return device;
    case CU_DEVICE_ATTRIBUTE_NUMA_ID:
    case CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID:
      return -1;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
    case CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO:
    case CU_DEVICE_ATTRIBUTE_MEM_SYNC_DOMAIN_COUNT:
    case CU_DEVICE_ATTRIBUTE_GPU_OVERLAP:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS:
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM:
    case CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_GLOBAL_L1_CACHE_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_LOCAL_L1_CACHE_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_COMPUTE_PREEMPTION_SUPPORTED:
      return 1;
    default:
      return 0;
  }
}

template <class Body>
CUresult device_api(CUdevice device, Body body) {
  return api([&](Call& call) {
    call.primary_context(device);
    body();
  });
}

}  // namespace

CUresult cuInit(unsigned flags) {
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  static const CUresult result = initialise();
  return result == CUDA_SUCCESS ? api([](Call&) {}) : result;
}

CUresult cuDriverGetVersion(int* version) {
  if (version == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *version = kDriverVersion;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  return api(
      [&](Call& call) { out(count) = static_cast<int>(call.driver.primary_contexts.size()); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return device_api(ordinal, [&] { out(device) = ordinal; });
}

CUresult cuDeviceGetName(char* name, int capacity, CUdevice device) {
  return device_api(device, [&] {
    require(name != nullptr && capacity > 0);
    std::snprintf(name, capacity, "rgpu CPU device");
  });
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  return device_api(device, [&] {
    out(uuid) = {"rgpu-cpu-device"};
    uuid->bytes[sizeof uuid->bytes - 1] = static_cast<char>(device);
  });
}

CUresult cuDeviceTotalMem_v2(std::size_t* bytes, CUdevice device) {
  return device_api(device, [&] { out(bytes) = kDeviceBytes; });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return device_api(device, [&] {
    require(attribute > 0 && attribute < CU_DEVICE_ATTRIBUTE_MAX);
    out(value) = attribute_of(device, attribute);
  });
}

CUresult cuDeviceComputeCapability(int* major, int* minor, CUdevice device) {
  return device_api(device, [&] {
    out(major) = kArchitecture / 10;
    out(minor) = kArchitecture % 10;
  });
}

CUresult cuDeviceGetProperties(CUdevprop* properties, CUdevice device) {
  return device_api(device, [&] {
    out(properties) = {.maxThreadsPerBlock = kMaxBlockThreads,
                       .maxThreadsDim = {kMaxBlock[0], kMaxBlock[1], kMaxBlock[2]},
                       .maxGridSize = {kMaxGrid[0], kMaxGrid[1], kMaxGrid[2]},
                       .sharedMemPerBlock = kSharedBytes,
                       .totalConstantMemory = kConstantBytes,
                       .SIMDWidth = ptx::kWarpSize,
                       .memPitch = kMaxPitch,
                       .regsPerBlock = kProcessorRegisters,
                       .clockRate = attribute_of(device, CU_DEVICE_ATTRIBUTE_CLOCK_RATE),
                       .textureAlign = kAllocationUnit};
  });
}

CUresult cuDeviceGetPCIBusId(char* id, int capacity, CUdevice device) {
  return device_api(device, [&] {
    require(id != nullptr && capacity > 0);
    std::snprintf(id, capacity, "0000:%02X:00.0", bus_of(device));
  });
}

CUresult cuDeviceGetByPCIBusId(CUdevice* device, const char* id) {
  return api([&](Call& call) {
    require(device != nullptr && id != nullptr);
    unsigned domain = 0;
    unsigned bus = 0;
    unsigned slot = 0;
    unsigned function = 0;
    if (std::sscanf(id, "%8x:%2x:%2x.%1x", &domain, &bus, &slot, &function) < 3) {
      domain = 0;
      require(std::sscanf(id, "%2x:%2x.%1x", &bus, &slot, &function) == 3);
    }
    require((domain | slot | function) == 0, CUDA_ERROR_INVALID_DEVICE);
    *device = call.primary_context(static_cast<int>(bus) - bus_of(0))->device;
  });
}

CUresult cuDeviceCanAccessPeer(int* can_access, CUdevice device, CUdevice peer) {
  return api([&](Call& call) {
    call.primary_context(device);
    call.primary_context(peer);
    out(can_access) = 0;
  });
}
