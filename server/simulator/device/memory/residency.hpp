// Where managed memory is. Only two quirks make that matter: for them the host and the device have
// a view each of the same pages.
#pragma once

#include "server/simulator/device/memory.hpp"

namespace rgpu::cpu {

// Gives a managed region its address and its bytes.
void place_managed(Region& region, Window& window);

// While one lives, a kernel runs. It takes back the pages that the host has touched, and says how
// many they were, or closes them to the host. The driver's mutex must not be held.
class ManagedOnDevice {
 public:
  ManagedOnDevice();
  ManagedOnDevice(const ManagedOnDevice&) = delete;
  ~ManagedOnDevice();
};

}  // namespace rgpu::cpu
