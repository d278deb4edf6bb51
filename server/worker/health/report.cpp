#include "server/worker/health/report.hpp"

#include <algorithm>
#include <cstdio>

#include "proto/api/driver/errors.hpp"
#include "proto/base/install_tree.hpp"
#include "proto/base/text.hpp"

namespace rgpu::worker {
namespace {

// Another program has the device, or the driver cannot compile: neither says anything of its
// health.
constexpr CUresult kNoVerdict[] = {CUDA_ERROR_OUT_OF_MEMORY, CUDA_ERROR_DEVICE_UNAVAILABLE,
                                   CUDA_ERROR_JIT_COMPILER_NOT_FOUND,
                                   CUDA_ERROR_JIT_COMPILATION_DISABLED};

class NoVerdict : public std::runtime_error {
  using runtime_error::runtime_error;
};

}  // namespace

void require(CUresult result, const char* call) {
  if (result == CUDA_SUCCESS) return;
  const std::string cause = text(call, " returned ", error_name(result));
  if (std::ranges::count(kNoVerdict, result) != 0) throw NoVerdict(cause);
  throw std::runtime_error(cause);
}

int report(const std::function<std::string()>& look) {
  std::string words;
  int status = 0;
  try {
    words = look();
  } catch (const std::exception& error) {
    words = error.what();
    status = dynamic_cast<const NoVerdict*>(&error) != nullptr ? kExitNoVerdict : kExitNoDevice;
  }
  std::fputs(words.c_str(), stdout);
  std::fflush(stdout);
  return status;
}

int attribute_of(const Driver& driver, CUdevice device, CUdevice_attribute attribute) {
  int value = 0;
  driver.cuDeviceGetAttribute(&value, attribute, device);
  return value;
}

}  // namespace rgpu::worker
