// rgpu's NVML, called by name.
#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "proto/api/nvml/nvml_api.hpp"

namespace rgpu::smi {

// The statuses are those that NVIDIA documents for its command.
struct Failure : std::runtime_error {
  enum Status { kBadArgument = 2, kNotFound = 6, kNoDriver = 9, kGpuIsLost = 15, kOther = 255 };

  Failure(Status exit_status, const std::string& words)
      : runtime_error(words), status(exit_status) {}

  Status status;
};

using Device = void*;

void start_nvml();
void* nvml_function(const char* name);

// False if the device has no such value. Throws if no more answers will come.
bool is_answer(int result);

template <class... Arguments>
bool ask(const char* name, Arguments... arguments) {
  return is_answer(reinterpret_cast<int (*)(Arguments...)>(nvml_function(name))(arguments...));
}

// For functions whose last parameter is the result.
template <class Value, class... Arguments>
std::optional<Value> value_of(const char* name, Arguments... arguments) {
  Value value{};
  return ask(name, arguments..., &value) ? std::optional(value) : std::nullopt;
}

template <class... Arguments>
std::optional<std::string> text_of(const char* name, Arguments... arguments) {
  std::array<char, 256> letters{};
  if (!ask(name, arguments..., letters.data(), unsigned{letters.size() - 1})) return std::nullopt;
  return letters.data();
}

// `ids` has indexes, UUIDs or PCI bus ids, with commas between them. Empty stands for all.
std::vector<Device> devices(const std::string& ids);
std::vector<nvml::Process> processes(Device device);

}  // namespace rgpu::smi
