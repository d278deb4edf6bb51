// Publishes this process's use of each device, for NVML. Outside a server it goes nowhere.
#pragma once

#include <cstddef>

#include "proto/api/driver/driver_api.hpp"

namespace rgpu::cpu {

void publish_contexts(CUdevice device, int change);
void publish_memory(CUdevice device, std::size_t bytes_in_use);

// Of that, a graph's memory is not on a GPU until the graph is uploaded.
void publish_unbacked(CUdevice device, std::ptrdiff_t change);

// Lives while a kernel runs.
class Busy {
 public:
  explicit Busy(CUdevice device);
  Busy(const Busy&) = delete;
  ~Busy();

 private:
  int board_;
};

}  // namespace rgpu::cpu
