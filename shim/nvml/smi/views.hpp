// The reports of nvidia-smi. Scripts read the list and the CSV, so those have NVIDIA's form.
#pragma once

#include "shim/nvml/smi/fields.hpp"

namespace rgpu::smi {

struct Query {
  bool is_of_processes = false;
  std::vector<const Field*> fields;
  bool has_header = true;
  bool has_units = true;
};

std::string versions();
std::string table(const std::vector<Device>& devices);
std::string list(const std::vector<Device>& devices);
std::string csv(const std::vector<Device>& devices, const Query& query);
std::string field_names(const std::vector<Field>& fields);

}  // namespace rgpu::smi
