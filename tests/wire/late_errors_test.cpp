// A call that returned success and then failed is never lost, nor taken for another's failure.

#include <future>

#include "tests/wire/fixture.hpp"

#define EXPECT_STUCK(call) EXPECT_EQ(call, CUDA_ERROR_LAUNCH_FAILED)

namespace rgpu::test {

class ALateError : public WireTestInMode {
 protected:
  void fail_late(CUstream stream) {
    driver.fail(cuMemsetD32Async, CUDA_ERROR_OUT_OF_MEMORY);
    EXPECT_OK(cuMemsetD32Async(word, 1, 1, stream));
  }

  void TearDown() override {
    const auto lines = said();
    ASSERT_EQ(lines.size(), 1);
    EXPECT_TRUE(
        lines[0].starts_with("rgpu: cuMemsetD32Async failed on the server with "
                             "CUDA_ERROR_OUT_OF_MEMORY after it had "))
        << lines[0];
  }
};
RUN_IN_MODES(ALateError, "tcp", "shm");

TEST_P(ALateError, SticksOnEveryThreadUntilAReset) {
  unsigned seen = 0;
  start();
  CUstream stream = new_stream();
  CUevent done = new_event();
  EXPECT_OK(cuEventRecord(done, stream));
  EXPECT_OK(cuEventSynchronize(done));
  fail_late(stream);
  in_thread([&] {
    new_memory(4);
    EXPECT_STUCK(cuStreamSynchronize(stream));
  }).join();
  EXPECT_STUCK(cuStreamSynchronize(stream));
  EXPECT_STUCK(cuStreamQuery(nullptr));
  EXPECT_STUCK(cuEventQuery(done));
  EXPECT_STUCK(cuMemcpyDtoH(&seen, word, 4));
  EXPECT_STUCK(cuMemFree(0));
  EXPECT_STUCK(cuCtxSynchronize());
  EXPECT_OK(cuEventDestroy(done));

  EXPECT_OK(cuDevicePrimaryCtxReset(0));
  start();
  EXPECT_OK(launch(nullptr, 5));
  EXPECT_OK(cuMemsetD32(word, 5, 1));
  EXPECT_EQ(read_word(word), 5);
  EXPECT_EQ(driver.calls(cuLaunchKernel).size(), 1);
}

TEST_P(ALateError, BelongsToItsContext) {
  CUcontext other = nullptr;
  unsigned seen = 0;
  start();
  CUstream stream = new_stream();
  fail_late(stream);
  EXPECT_OK(cuCtxCreate(&other, nullptr, 0, 0));
  const CUdeviceptr others_word = new_memory(4);
  EXPECT_OK(cuMemsetD32(others_word, 3, 1));
  EXPECT_EQ(read_word(others_word), 3);
  EXPECT_STUCK(cuStreamSynchronize(stream));
  EXPECT_STUCK(cuMemcpyDtoH(&seen, word, 4));
  EXPECT_OK(cuCtxSynchronize());
  EXPECT_OK(cuCtxDestroy(other));
  EXPECT_STUCK(cuCtxSynchronize());
}

TEST_P(ALateError, StopsLaterHostFunctions) {
  int earlier = 0;
  int later = 0;
  std::promise<CUresult> status;
  const CUhostFn count = [](void* calls) { ++*static_cast<int*>(calls); };
  const CUstreamCallback report = [](CUstream, CUresult result, void* promise) {
    static_cast<std::promise<CUresult>*>(promise)->set_value(result);
  };
  start();
  EXPECT_OK(cuLaunchHostFunc(nullptr, count, &earlier));
  fail_late(nullptr);
  EXPECT_OK(cuLaunchHostFunc(nullptr, count, &later));
  EXPECT_OK(cuStreamAddCallback(nullptr, report, &status, 0));
  EXPECT_STUCK(cuCtxSynchronize());
  EXPECT_STUCK(status.get_future().get());
  EXPECT_EQ(earlier, 1);
  EXPECT_EQ(later, 0);
  EXPECT_STUCK(cuLaunchHostFunc(nullptr, count, &later));
}

// A real driver's wait would never return.
TEST_P(ALateError, EndsAWaitForWhatTheCallWasToDo) {
  start();
  CUstream held = new_stream(CU_STREAM_NON_BLOCKING);
  CUstream opener = new_stream(CU_STREAM_NON_BLOCKING);
  EXPECT_OK(cuStreamWaitValue32(held, word, 1, CU_STREAM_WAIT_VALUE_EQ));
  fail_late(opener);
  EXPECT_STUCK(cuStreamSynchronize(held));
  EXPECT_EQ(driver.calls(cuStreamWaitValue32).size(), 1);
  EXPECT_EQ(driver.calls(cuStreamSynchronize).size(), 0);
}

TEST_P(ALateError, KeepsLaterWorkOfItsBatchFromTheDriver) {
  start();
  EXPECT_OK(launch(nullptr, 1));
  fail_late(nullptr);
  EXPECT_OK(launch(nullptr, 2));
  EXPECT_STUCK(cuCtxSynchronize());
  EXPECT_EQ(driver.calls(cuLaunchKernel).size(), 1);
}

using AKernelsFault = WireTestInMode;
RUN_IN_MODES(AKernelsFault, "tcp", "shm");

TEST_P(AKernelsFault, OutlastsAnotherContext) {
  CUcontext other = nullptr;
  start();
  EXPECT_OK(cuCtxCreate(&other, nullptr, 0, 0));
  EXPECT_OK(cuCtxSetCurrent(context));
  EXPECT_OK(launch(nullptr, 1));
  EXPECT_OK(launch(nullptr, 2));
  driver.fail(cuCtxSynchronize, CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_OK(cuCtxDestroy(other));
  driver.fail(cuMemsetD32Async, CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(cuMemsetD32Async(word, 0, 1, nullptr), CUDA_ERROR_ILLEGAL_ADDRESS);
}

}  // namespace rgpu::test
