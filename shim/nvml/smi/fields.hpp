// What --query-gpu and --query-compute-apps can be asked for, under NVIDIA's names.
#pragma once

#include <functional>

#include "shim/nvml/smi/nvml.hpp"

namespace rgpu::smi {

struct Subject {
  Device device = nullptr;
  nvml::Process process{};
};

using Value = std::optional<std::string>;

struct Field {
  std::string_view name;
  std::string_view alias;
  std::string_view unit;
  std::function<Value(const Subject&)> read;
};

const std::vector<Field>& gpu_fields();
const std::vector<Field>& process_fields();

// Throws Failure.
const Field& field_called(const std::vector<Field>& fields, std::string_view name);

}  // namespace rgpu::smi
