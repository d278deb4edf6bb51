// The server's NVML, and its handles for the devices that the driver serves.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "proto/api/nvml/nvml_api.hpp"

namespace rgpu::worker {

// The one beside the driver, as the CPU device has; otherwise the system's.
std::string nvml_path(const std::filesystem::path& driver);

class NvmlLibrary {
 public:
  // Throws std::runtime_error, with the cause and the remedy.
  explicit NvmlLibrary(const std::string& driver_path);

  // In the order of the driver's ordinals, which NVML's own indices do not follow.
  const std::vector<void*>& devices() const { return devices_; }

  // A function that the library lacks is not supported.
  template <class... Arguments>
  nvml::Result call(const char* name, Arguments... arguments) const {
    const auto function = reinterpret_cast<nvml::Result (*)(Arguments...)>(find(name));
    return function != nullptr ? function(arguments...) : nvml::kNotSupported;
  }

 private:
  void* find(const char* name) const;

  void* library_ = nullptr;
  std::vector<void*> devices_;
};

}  // namespace rgpu::worker
