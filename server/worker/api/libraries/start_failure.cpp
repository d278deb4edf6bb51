#include "server/worker/api/libraries/start_failure.hpp"

#include <algorithm>

#include "proto/api/driver/errors.hpp"
#include "proto/base/text.hpp"
#include "server/worker/api/libraries/loader.hpp"

namespace rgpu::worker::libraries {
namespace {

constexpr std::array<std::string_view, 7> kHandleMakers{
    "cublasCreate_v2",       "cublasLtCreate",   "cudnnCreate",   "cufftCreate",
    "curandCreateGenerator", "cusolverDnCreate", "cusparseCreate"};

// What a handle and its first kernels may take.
constexpr std::size_t kNeededMib = 256;

std::string cause_of_failure(const Driver& driver, const std::string& status) {
  std::size_t free = 0;
  std::size_t total = 0;
  const CUresult state = driver.cuMemGetInfo_v2(&free, &total);
  if (is_sticky(state))
    return text("an earlier kernel failed with ", error_name(state), ". Mend that one first");
  if (state == CUDA_ERROR_OUT_OF_MEMORY || status.find("ALLOC") != status.npos ||
      (state == CUDA_SUCCESS && free >> 20 < kNeededMib)) {
    return text(state == CUDA_SUCCESS ? text(free >> 20, " MiB") : "too little",
                " of the GPU is free for this program. Free some, or try an idle GPU");
  }
  if (!cpu_blas(driver, 12).empty())
    return "the server has the CPU device, and NVIDIA's libraries need a GPU. Use another server";
  int version = 0;
  driver.cuDriverGetVersion(&version);
  return text("the server's driver is for CUDA ", version / 1000, ".", version % 1000 / 10,
              ". Check that this is new enough for the library's build, and for the GPU");
}

}  // namespace

bool makes_handle(const lib::Function& function) {
  return std::ranges::count(kHandleMakers, function.name) != 0;
}

std::string explain_start_failure(const Driver& driver, const lib::Function& function, int status) {
  const std::string name(lib::libraries()[function.library].name_of(status));
  return text(function.name, " returns ", name, ": ", cause_of_failure(driver, name));
}

}  // namespace rgpu::worker::libraries
