#include "server/worker/api/nvml/library.hpp"

#include <dlfcn.h>

#include <filesystem>

#include "proto/api/driver/errors.hpp"
#include "proto/base/text.hpp"
#include "proto/base/uuid.hpp"
#include "server/worker/driver.hpp"

namespace rgpu::worker {
namespace {

// Makes no context, so it takes no memory from a device.
std::vector<std::string> served_uuids(const std::string& driver_path) {
  const Driver driver(driver_path);
  int count = 0;
  CUresult result = driver.cuInit(0);
  if (result == CUDA_SUCCESS) result = driver.cuDeviceGetCount(&count);
  std::vector<std::string> uuids;
  for (CUdevice device = 0; device < count && result == CUDA_SUCCESS; ++device) {
    CUuuid uuid{};
    result = driver.cuDeviceGetUuid_v2(&uuid, device);
    uuids.push_back(uuid_digits(uuid.bytes));
  }
  if (result != CUDA_SUCCESS) {
    throw std::runtime_error(
        text("the server's driver did not start: ", error_name(result), ". Check its GPU"));
  }
  return uuids;
}

}  // namespace

std::string nvml_path(const std::filesystem::path& driver) {
  constexpr const char* kName = "libnvidia-ml.so.1";
  const std::filesystem::path beside = driver.parent_path() / kName;
  return std::filesystem::exists(beside) && driver.has_parent_path() ? beside.string() : kName;
}

NvmlLibrary::NvmlLibrary(const std::string& driver_path) {
  const std::vector<std::string> uuids = served_uuids(driver_path);
  library_ = dlopen(nvml_path(driver_path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library_ == nullptr) {
    throw std::runtime_error(
        text("the server has none (", dlerror(), "). Install the one that belongs to its driver"));
  }
  if (const nvml::Result result = call("nvmlInit_v2")) {
    throw std::runtime_error(
        text("the server's nvmlInit returned ", result, ". Check nvidia-smi there"));
  }
  for (const std::string& digits : uuids) {
    void*& device = devices_.emplace_back();
    auto is_named = [&](const char* prefix) {
      return call("nvmlDeviceGetHandleByUUID", text(prefix, digits).c_str(), &device) ==
             nvml::kSuccess;
    };
    if (!is_named("GPU-") && !is_named("MIG-")) {
      throw std::runtime_error(text("the server's NVML does not know its driver's device GPU-",
                                    digits, ". Install the one that belongs to that driver"));
    }
  }
}

void* NvmlLibrary::find(const char* name) const { return dlsym(library_, name); }

}  // namespace rgpu::worker
