// Initialisation, and what a device says about itself.
#include <pthread.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "proto/api/driver/image.hpp"
#include "proto/base/fd.hpp"
#include "proto/base/number.hpp"
#include "proto/base/say.hpp"
#include "proto/base/settings.hpp"
#include "proto/base/text.hpp"
#include "proto/base/uuid.hpp"
#include "server/simulator/device/call.hpp"
#include "server/simulator/device/devices.hpp"
#include "server/simulator/device/quirks.hpp"
#include "server/simulator/device/release.hpp"

using namespace rgpu;
using namespace rgpu::cpu;

namespace {

std::array<int, kMaxDevices> boards;  // by ordinal
int visible_count = 0;

int device_count_from_environment() {
  const char* setting = std::getenv("RGPU_CPU_DEVICES");
  if (setting == nullptr || *setting == '\0') return 1;
  const std::string_view digits = setting;
  const int count = whole_number<int>(digits).value_or(-1);
  if (count < 0 || count > kMaxDevices) {
    say(text("RGPU_CPU_DEVICES is '", digits, "'; set it to a number from 0 to ", kMaxDevices));
    throw Failure{CUDA_ERROR_INVALID_VALUE};
  }
  return count;
}

void require_known_release() {
  if (chosen_release() != nullptr) return;
  std::string names;
  for (const Release& known : kReleases) names += text(known.name, ", ");
  say(text(kReleaseVariable, " is '", setting(kReleaseVariable), "'; set it to one of ", names,
           "or unset it"));
  throw Failure{CUDA_ERROR_INVALID_VALUE};
}

void require_known_quirks() {
  for (const std::string_view name : split(setting(kQuirksVariable), ',')) {
    if (name.empty() || std::ranges::count(kQuirkNames, name) != 0) continue;
    std::string names;
    for (const std::string_view known : kQuirkNames) names += text(known, ", ");
    say(text(kQuirksVariable, " has '", name, "'; choose among ", names, "or unset it"));
    throw Failure{CUDA_ERROR_INVALID_VALUE};
  }
}

CUuuid uuid_of(int board) {
  CUuuid uuid{"rgpu-cpu-device"};
  uuid.bytes[sizeof uuid.bytes - 1] = static_cast<char>(board);
  return uuid;
}

std::string uuid_text(int board) { return uuid_prefix() + uuid_digits(uuid_of(board).bytes); }

// An index, or the start of one device's UUID. Anything else gives -1.
int board_named(const std::string& name, int installed) {
  if (!name.starts_with(uuid_prefix())) {
    const std::string_view digits = trimmed(name);
    const int index =
        leading_number<int>(digits.substr(digits.starts_with('+') ? 1 : 0)).value_or(-1);
    return index < installed ? index : -1;
  }
  int found = -1;
  for (int board = 0; board < installed; ++board) {
    if (!uuid_text(board).starts_with(name)) continue;
    if (found >= 0) return -1;
    found = board;
  }
  return found;
}

// The programming guide: the list ends at its first entry that names no device.
void choose_visible_devices(int installed) {
  if (std::getenv("CUDA_VISIBLE_DEVICES") == nullptr) {
    for (; visible_count < installed; ++visible_count) boards[visible_count] = visible_count;
    return;
  }
  for (std::string_view rest = setting("CUDA_VISIBLE_DEVICES"); !rest.empty();) {
    const std::string name(rest.substr(0, rest.find(',')));
    rest.remove_prefix(std::min(rest.size(), name.size() + 1));
    const int board = board_named(name, installed);
    if (board < 0) return;
    require(device_on(board) == CU_DEVICE_INVALID, CUDA_ERROR_INVALID_DEVICE);
    boards[visible_count++] = board;
  }
}

CUresult initialise() noexcept try {
  require_known_release();
  require_known_quirks();
  if (has(Quirk::kDeviceFile) && !Fd(open("/dev/nvidiactl", O_RDWR | O_CLOEXEC)))
    return CUDA_ERROR_NO_DEVICE;
  choose_visible_devices(device_count_from_environment());
  const int count = visible_count;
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

template <class Body>
CUresult device_api(CUdevice device, Body body) {
  return api([&](Call& call) {
    call.primary_context(device);
    body();
  });
}

}  // namespace

int cpu::board_of(CUdevice device) { return boards[device]; }

CUdevice cpu::device_on(int board) {
  for (CUdevice device = 0; device < visible_count; ++device) {
    if (boards[device] == board) return device;
  }
  return CU_DEVICE_INVALID;
}

CUresult cuInit(unsigned flags) {
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  static const CUresult result = initialise();
  return result == CUDA_SUCCESS ? api([](Call&) {}) : result;
}

CUresult cuDriverGetVersion(int* version) {
  if (version == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *version = release().version;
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
    std::snprintf(name, capacity, "%s%s", rgpu::kCpuDeviceName,
                  has(Quirk::kMig) ? " MIG 1g.4gb" : "");
  });
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  return device_api(device, [&] { out(uuid) = uuid_of(board_of(device)); });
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
    out(major) = release().architecture / 10;
    out(minor) = release().architecture % 10;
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
    *device = call.primary_context(device_on(static_cast<int>(bus) - 1))->device;
  });
}
