// What kernels ask of the driver, and the joining of units.
#include "tests/cpu_device/fixture.hpp"

namespace rgpu::cpu {
namespace {

class CpuDeviceRuntime : public DeviceTest {
 protected:
  CUfunction from_image(const char* name) {
    EXPECT_OK(cuModuleLoad(&module, image_path("device_runtime.ptx").c_str()));
    return function(name);
  }
};

TEST_F(CpuDeviceRuntime, KernelsLaunchKernels) {
  const CUdeviceptr digits = upload<unsigned>({0});
  EXPECT_OK(launch(from_image("parent"), {}, digits, 1U));
  EXPECT_EQ(download<unsigned>(digits, 1)[0], 1'22'3'9U);
}

TEST_F(CpuDeviceRuntime, AGridWaitsAtItsBarrier) {
  const auto kernel = from_image("count_arrivals");
  CUdeviceptr words = upload<unsigned>({0, 0, 0, 0});
  void* parameters[] = {&words};
  EXPECT_OK(cuLaunchCooperativeKernel(kernel, 3, 1, 1, 5, 1, 1, 0, nullptr, parameters));
  EXPECT_EQ(download<unsigned>(words, 4), std::vector(4, 15U));
  EXPECT_OK(launch(kernel, {3, 5}, words));
  EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_LAUNCH_FAILED);
}

TEST_F(CpuDeviceRuntime, FreeingWhatMallocDidNotGiveFaults) {
  EXPECT_OK(launch(from_image("frees"), {}, allocate(4)));
  EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST_F(CpuDeviceRuntime, AStrongDefinitionReplacesAWeakOne) {
  const std::string header = kPtxHeader;
  const std::string units =
      header + R"(.weak .global .u32 x = 1;
      .weak .func (.param .u32 r) f() { st.param.u32 [r], 10; }
      .entry k(.param .u64 out) {
        .reg .b32 a, b; .reg .b64 p; .param .u32 r; call (r), f; ld.param.u32 a, [r];
        ld.u32 b, [x]; add.u32 a, a, b; ld.param.u64 p, [out]; st.u32 [p], a;
      })" +
      header +
      ".visible .global .u32 x = 2; .visible .func (.param .u32 r) f() { st.param.u32 [r], 20; }" +
      header + ".weak .global .u32 x = 3;";
  ASSERT_OK(cuModuleLoadData(&module, units.c_str()));
  const CUdeviceptr out = allocate(4);
  EXPECT_OK(launch(function("k"), {}, out));
  EXPECT_EQ(download<unsigned>(out, 1)[0], 22);
}

}  // namespace
}  // namespace rgpu::cpu
