// The wire of a monitor: the connection on which a process's NVML asks a worker of its own. It has
// nothing to do with that process's CUDA, which may start before, after or never.
//
// Each Commands frame is one question: a u16 number, then its arguments. Its Reply frame has an
// nvml::Result, and after success the outputs. A device is its u32 index in the lease, and a string
// or struct has its u32 size first. An unknown number is answered with kNotSupported.
#pragma once

#include <array>
#include <cstdint>

#include "proto/api/nvml/nvml_api.hpp"

namespace rgpu::monitor {

// The questions that are not in tables/nvml.txt. Pids are those of the lease's client processes.
enum Question : std::uint16_t {
  kOpen = 1,            // gives the u32 count of devices; after a failure, the cause in words
  kProcesses = 2,       // takes a device and a ProcessKind; gives nvml::Process to the end
  kProcessSamples = 3,  // takes a device and a u64 time; gives nvml::ProcessSample to the end
};

enum class ProcessKind : std::uint32_t { kCompute = 0, kGraphics = 1, kMps = 2 };

struct Parameter {
  enum Kind : std::uint8_t { kNone, kDevice, kIn, kOut, kVersioned, kText };

  Kind kind = kNone;
  std::uint32_t size = 0;
};

inline constexpr std::size_t kMaxParameters = 5;

// A line of the table.
struct Query {
  const char* name;
  std::uint16_t number;
  std::array<Parameter, kMaxParameters> parameters;
};

}  // namespace rgpu::monitor
