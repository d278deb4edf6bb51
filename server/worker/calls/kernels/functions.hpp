// A launch's arguments as the driver takes them.
#pragma once

#include <optional>

#include "proto/tables/driver/kernels.h"
#include "server/worker/request.hpp"

namespace rgpu::worker {

// Empty if the driver is too old to tell. Throws Rejection.
std::optional<std::vector<rgpuParameter>> layout_of(const Driver& driver, CUfunction function);
std::optional<std::vector<rgpuParameter>> layout_of(const Driver& driver, CUkernel kernel);

// The client packs parameters as the kernel reads them, which is what `extra` takes.
class Extra {
 public:
  // Copies the bytes to `room`, where they are aligned.
  Extra(Bytes parameters, Buffer& room) : size_(parameters.size()) {
    room.append(parameters);
    words_[1] = room.data();
  }
  Extra(const Extra&) = delete;

  void** get() { return size_ != 0 ? words_.data() : nullptr; }

 private:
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
