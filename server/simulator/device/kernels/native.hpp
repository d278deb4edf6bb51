// How the CPU device's cuBLAS runs its own code as a kernel, so that streams, faults and graphs
// treat it as any other. It launches an empty kernel of this name, whose body it has given through
// a table of cuGetExportTable.
#pragma once

#include <string_view>

#include "proto/api/driver/driver_api.hpp"

namespace rgpu::cpu {

inline constexpr std::string_view kNativeTable = "rgpu CPU natives";
inline constexpr std::string_view kNativeKernel = "rgpu_cpu_blas_product";

class NativeLaunch {
 public:
  virtual const std::byte* parameters() const = 0;

  // Null unless the kernel may use all of these bytes.
  virtual std::byte* reach(std::uint64_t address, std::size_t size, bool writes) = 0;

 protected:
  ~NativeLaunch() = default;
};

// An error is the kernel's fault.
using NativeBody = CUresult (*)(NativeLaunch&) noexcept;

struct NativeTable {
  void (*define)(NativeBody);
};

namespace ptx {
struct Launch;
}

// In the CPU device. False if the launch is not of that kernel. Throws ptx::Fault.
bool run_native(const ptx::Launch& launch);

}  // namespace rgpu::cpu
