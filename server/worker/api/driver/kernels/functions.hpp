// A launch's arguments as the driver takes them.
#pragma once

#include <optional>

#include "proto/api/driver/tables/kernels.h"
#include "server/worker/dispatch/request.hpp"

namespace rgpu::worker {

// Empty if the driver is too old to tell. Throws Rejection.
std::optional<std::vector<rgpuParameter>> layout_of(const Driver& driver, CUfunction function);
std::optional<std::vector<rgpuParameter>> layout_of(const Driver& driver, CUkernel kernel);

// Appends what rgpuGetDescribedKernel gives, or nothing.
void describe_kernel(Request& request, CUkernel kernel, HandleId library, std::string_view name,
                     Buffer& out);

// The client packs parameters as the kernel reads them. They go to the driver one by one, so that
// the driver lays them out. Bytes of another length can only be a program's own `extra`, which the
// driver judges. The pointers last until the lane's next launch.
class Parameters {
 public:
  // `function` is the command's first handle.
  Parameters(Request& request, CUfunction function, rgpuBytes packed);
  Parameters(const Parameters&) = delete;

  void** each() const { return each_; }
  void** extra() { return each_ == nullptr && size_ != 0 ? words_.data() : nullptr; }

 private:
  void** each_ = nullptr;
  std::size_t size_;
  std::array<void*, 5> words_{CU_LAUNCH_PARAM_BUFFER_POINTER, nullptr, CU_LAUNCH_PARAM_BUFFER_SIZE,
                              &size_, CU_LAUNCH_PARAM_END};
};

// Each throws Rejection.
CUlaunchAttribute decode_attribute(Request& request, const rgpuLaunchAttribute& encoded);
void get_attribute(
    Request& request, rgpuLaunchAttribute& encoded,
    const std::function<CUresult(CUlaunchAttributeID, CUlaunchAttributeValue*)>& get);

}  // namespace rgpu::worker
