#include "server/worker/health/probe.hpp"

#include <algorithm>
#include <cstdio>
#include <functional>
#include <numeric>

#include "proto/errors.hpp"
#include "proto/install_tree.hpp"
#include "proto/text.hpp"
#include "proto/trust/secrets.hpp"
#include "server/worker/driver.hpp"

namespace rgpu::worker {
namespace {

constexpr const char* kKernel = R"(.version 6.0
.target sm_50
.address_size 64
.visible .entry mix(.param .u64 words) {
  .reg .b32 %r<6>;
  .reg .b64 %rd<4>;
  ld.param.u64 %rd1, [words];
  cvta.to.global.u64 %rd1, %rd1;
  mov.u32 %r1, %ctaid.x;
  mov.u32 %r2, %ntid.x;
  mov.u32 %r3, %tid.x;
  mad.lo.u32 %r4, %r1, %r2, %r3;
  mul.wide.u32 %rd2, %r4, 4;
  add.u64 %rd3, %rd1, %rd2;
  ld.global.u32 %r5, [%rd3];
  mad.lo.u32 %r5, %r5, 40503, %r4;
  st.global.u32 [%rd3], %r5;
  ret;
})";

// Another program has the device, or the driver cannot compile: neither says anything of its
// health.
constexpr CUresult kNoVerdict[] = {CUDA_ERROR_OUT_OF_MEMORY, CUDA_ERROR_DEVICE_UNAVAILABLE,
                                   CUDA_ERROR_JIT_COMPILER_NOT_FOUND,
                                   CUDA_ERROR_JIT_COMPILATION_DISABLED};

class NoVerdict : public std::runtime_error {
  using runtime_error::runtime_error;
};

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

// A driver that tells neither a size nor a UUID is served all the same.
std::string describe(const Driver& driver, CUdevice device) {
  std::array<char, 256> name{};
  std::size_t bytes = 0;
  CUuuid uuid{};
  require(driver.cuDeviceGetName(name.data(), name.size() - 1, device), "cuDeviceGetName");
  driver.cuDeviceTotalMem_v2(&bytes, device);
  driver.cuDeviceGetUuid_v2(&uuid, device);
  int major = 0;
  int minor = 0;
  driver.cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  driver.cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  return text(bytes, " ", 10 * major + minor, " ", to_hex(bytes_of(uuid)), " ", name.data(), "\n");
}

void exercise(const Driver& driver) {
  constexpr unsigned kBlocks = 64;
  constexpr unsigned kThreads = 256;
  constexpr std::uint32_t kFirst = 0x9e3779b9;
  std::vector<std::uint32_t> words(std::size_t{kBlocks} * kThreads);
  std::iota(words.begin(), words.end(), kFirst);
  const std::size_t bytes = std::span(words).size_bytes();

  CUdeviceptr memory = 0;
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  std::array<void*, 1> arguments{&memory};
  require(driver.cuMemAlloc_v2(&memory, bytes), "cuMemAlloc");
  require(driver.cuMemcpyHtoD_v2(memory, words.data(), bytes), "cuMemcpyHtoD");
  require(driver.cuModuleLoadData(&module, kKernel), "cuModuleLoadData");
  require(driver.cuModuleGetFunction(&kernel, module, "mix"), "cuModuleGetFunction");
  require(driver.cuLaunchKernel(kernel, kBlocks, 1, 1, kThreads, 1, 1, 0, nullptr, arguments.data(),
                                nullptr),
          "cuLaunchKernel");
  require(driver.cuMemcpyDtoH_v2(words.data(), memory, bytes), "cuMemcpyDtoH");
  for (std::uint32_t i = 0; i < words.size(); ++i) {
    if (words[i] != (kFirst + i) * 40503 + i)
      throw std::runtime_error("a kernel gave a wrong result");
  }
}

}  // namespace

int probe(const std::string& driver_path) {
  return report([&] {
    const Driver driver(driver_path);
    int version = 0;
    int count = 0;
    require(driver.cuInit(0), "cuInit");
    require(driver.cuDriverGetVersion(&version), "cuDriverGetVersion");
    require(driver.cuDeviceGetCount(&count), "cuDeviceGetCount");
    if (count <= 0) throw std::runtime_error("the driver has no devices");
    std::string lines = text(version, "\n");
    for (CUdevice device = 0; device < count; ++device) lines += describe(driver, device);
    return lines;
  });
}

int self_test(const std::string& driver_path) {
  return report([&] {
    const Driver driver(driver_path);
    CUcontext context = nullptr;
    require(driver.cuInit(0), "cuInit");
    require(driver.cuDevicePrimaryCtxRetain(&context, 0), "cuDevicePrimaryCtxRetain");
    require(driver.cuCtxSetCurrent(context), "cuCtxSetCurrent");
    exercise(driver);
    return std::string();
  });
}

}  // namespace rgpu::worker
