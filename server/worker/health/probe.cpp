#include "server/worker/health/probe.hpp"

#include "proto/base/text.hpp"
#include "proto/trust/secrets.hpp"
#include "server/worker/health/report.hpp"

namespace rgpu::worker {
namespace {

// A driver that tells neither a size nor a UUID is served all the same.
std::string describe(const Driver& driver, CUdevice device) {
  std::array<char, 256> name{};
  std::size_t bytes = 0;
  CUuuid uuid{};
  require(driver.cuDeviceGetName(name.data(), name.size() - 1, device), "cuDeviceGetName");
  driver.cuDeviceTotalMem_v2(&bytes, device);
  driver.cuDeviceGetUuid_v2(&uuid, device);
  auto value = [&](CUdevice_attribute name) { return attribute_of(driver, device, name); };
  const int architecture = 10 * value(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                           value(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  // Under MPS the one process is its server, which takes many clients.
  const bool is_exclusive =
      value(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE) == CU_COMPUTEMODE_EXCLUSIVE_PROCESS &&
      value(CU_DEVICE_ATTRIBUTE_MPS_ENABLED) == 0;
  return text(bytes, " ", architecture, " ", to_hex(bytes_of(uuid)), is_exclusive ? " 1 " : " 0 ",
              name.data(), "\n");
}

}  // namespace

int probe(const std::string& driver_path) {
  return report([&] {
    const Driver driver(driver_path);
    int version = 0;
    int count = 0;
    require(driver.cuInit(0), "cuInit");
    require(driver.cuDriverGetVersion(&version), "cuDriverGetVersion");
    require(driver.cuDeviceGetCount(&count), "cuDeviceGetCount");
    if (count <= 0) throw std::runtime_error("the driver has no devices");
    std::string lines = text(version, "\n");
    for (CUdevice device = 0; device < count; ++device) lines += describe(driver, device);
    return lines;
  });
}

}  // namespace rgpu::worker
