// What reaches the driver, and what comes back from it. A new call's test can start from these.

#include <array>
#include <cstring>

#include "tests/wire/fixture.hpp"

namespace rgpu::test {

using Calls = WireTest;

TEST_F(Calls, AMemsetIsDeferred) {
  start();
  EXPECT_EQ(cost_of([&] { EXPECT_OK(cuMemsetD8Async(word, 7, 4, nullptr)); }).round_trips, 0);
  flush();
  EXPECT_EQ(driver.calls(cuMemsetD8Async).at(0)["uc"], 7);
}

TEST_F(Calls, DeferredOnesArriveInOrderWithTheDriversOwnHandles) {
  start();
  driver.on(cuStreamCreate, [](CUstream* made, unsigned) {
    *made = reinterpret_cast<CUstream>(0x5151);
    return CUDA_SUCCESS;
  });
  CUstream stream = new_stream();
  EXPECT_OK(cuEventRecord(new_event(), stream));
  EXPECT_EQ(driver.names(), Names{});
  flush();
  EXPECT_EQ(driver.names(), (Names{"cuStreamCreate", "cuEventCreate", "cuEventRecord"}));
  EXPECT_EQ(driver.calls(cuEventRecord).at(0)["hStream"], 0x5151);
}

TEST_F(Calls, OneThatMayFailWaitsAndItsErrorIsItsOwn) {
  start();
  EXPECT_EQ(cuMemsetD8Async(word, 0, 5, nullptr), CUDA_ERROR_INVALID_VALUE);
  CUdeviceptr memory = 0;
  driver.fail(cuMemAlloc, CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(cuMemAlloc(&memory, 4), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_OK(cuMemAlloc(&memory, 4));
  EXPECT_OK(cuCtxSynchronize());
}

TEST_F(Calls, AnAnswerIsRememberedButNoFailure) {
  start();
  int version = 0;
  const auto ask = [&] { return cuDeviceComputeCapability(&version, &version, 0); };
  driver.fail(cuDeviceComputeCapability, CUDA_ERROR_UNKNOWN);
  EXPECT_EQ(ask(), CUDA_ERROR_UNKNOWN);
  EXPECT_OK(ask());
  EXPECT_OK(ask());
  EXPECT_EQ(driver.calls(cuDeviceComputeCapability).size(), 2);
}

TEST_F(Calls, ALaunchWaitsUntilItsShapeIsAccepted) {
  start();
  driver.fail(cuLaunchKernel, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
  EXPECT_EQ(launch(nullptr, 1), CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
  EXPECT_EQ(cost_of([&] { EXPECT_OK(launch(nullptr, 2)); }).round_trips, 1);
  EXPECT_EQ(cost_of([&] { EXPECT_OK(launch(nullptr, 3)); }).round_trips, 0);
  flush();
  EXPECT_EQ(driver.calls(cuLaunchKernel).size(), 3);
}

// NVIDIA's driver reports 112 for a parameter that is aligned to 128 and follows a pointer.
TEST_F(Calls, TheDriverLaysOutAKernelsParameters) {
  std::array<unsigned, 32> aligned{8};
  std::size_t offset = 0;
  std::size_t size = 0;
  driver.on(cuFuncGetParamInfo,
            [](CUfunction, std::size_t index, std::size_t* at, std::size_t* bytes) {
              *at = index == 0 ? 0 : 112;
              *bytes = index == 0 ? sizeof word : sizeof aligned;
              return index < 2 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
            });
  start();
  driver.on(cuLaunchKernel, [&](CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned,
                                unsigned, unsigned, CUstream, void** each, void** extra) {
    if (extra != nullptr) return CUDA_ERROR_NOT_SUPPORTED;
    EXPECT_EQ(std::memcmp(each[0], &word, sizeof word), 0);
    EXPECT_EQ(std::memcmp(each[1], aligned.data(), sizeof aligned), 0);
    return CUDA_SUCCESS;
  });
  EXPECT_OK(cuFuncGetParamInfo(kernel, 1, &offset, &size));
  EXPECT_EQ(offset, 112);
  std::array<void*, 2> parameters{&word, aligned.data()};
  EXPECT_OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, parameters.data(), nullptr));
  EXPECT_EQ(driver.calls(cuLaunchKernel).size(), 1);
}

TEST_F(Calls, ADriverThatDoesNotStartIsNamedOnce) {
  give_lease();
  driver.fail(cuInit, CUDA_ERROR_SYSTEM_DRIVER_MISMATCH);
  EXPECT_EQ(cuInit(0), CUDA_ERROR_SYSTEM_DRIVER_MISMATCH);
  EXPECT_EQ(cuInit(0), CUDA_ERROR_SYSTEM_DRIVER_MISMATCH);
  const auto lines = said();
  ASSERT_EQ(lines.size(), 1);
  EXPECT_NE(lines[0].find("did not start: CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"), std::string::npos);
}

}  // namespace rgpu::test
