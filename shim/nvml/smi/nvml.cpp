#include "shim/nvml/smi/nvml.hpp"

#include <dlfcn.h>

#include "proto/base/number.hpp"
#include "proto/base/own_tree.hpp"
#include "proto/base/text.hpp"

namespace rgpu::smi {
namespace {

Device device_called(const std::string& id) {
  const auto index = whole_number<unsigned>(id);
  const char* by_text =
      id.find(':') != id.npos ? "nvmlDeviceGetHandleByPciBusId_v2" : "nvmlDeviceGetHandleByUUID";
  const auto device = index ? value_of<Device>("nvmlDeviceGetHandleByIndex_v2", *index)
                            : value_of<Device>(by_text, id.c_str());
  if (device) return *device;
  throw Failure(Failure::kNotFound, text("the lease has no GPU '", id, "'. See nvidia-smi -L"));
}

}  // namespace

void* nvml_function(const char* name) {
  static void* const library =
      dlopen((own_tree() + "/lib/rgpu/shim/libnvidia-ml.so.1").c_str(), RTLD_NOW);
  if (void* function = library != nullptr ? dlsym(library, name) : nullptr) return function;
  throw Failure(Failure::kOther, text(dlerror(), ". Install rgpu again"));
}

bool is_answer(int result) {
  if (result == nvml::kGpuIsLost) {
    throw Failure(Failure::kGpuIsLost, "the server no longer answers. See rgpu health");
  }
  return result == nvml::kSuccess;
}

void start_nvml() {
  if (ask("nvmlInit_v2")) return;
  throw Failure(Failure::kNoDriver, "the server's NVML did not start. See rgpu health");
}

std::vector<Device> devices(const std::string& ids) {
  std::vector<Device> found;
  if (ids.empty()) {
    const unsigned count = value_of<unsigned>("nvmlDeviceGetCount_v2").value_or(0);
    while (found.size() < count) found.push_back(device_called(text(found.size())));
  } else {
    for (const std::string_view id : split(ids, ',')) found.push_back(device_called(text(id)));
  }
  return found;
}

std::vector<nvml::Process> processes(Device device) {
  std::vector<nvml::Process> found(4096);
  auto count = static_cast<unsigned>(found.size());
  const bool knows = ask("nvmlDeviceGetComputeRunningProcesses_v3", device, &count, found.data());
  found.resize(knows ? count : 0);
  return found;
}

}  // namespace rgpu::smi
