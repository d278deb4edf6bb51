// A call that has returned happens before every later one. A blocked call holds up no other thread.

#include <pthread.h>

#include "tests/wire/fixture.hpp"

namespace rgpu::test {

using Threads = WireTestInMode;
RUN_IN_MODES(Threads, "tcp", "shm", "tcp_sync", "shm_sync");

TEST_P(Threads, EachHasOneThreadInTheWorker) {
  start();
  const auto set = [&] { EXPECT_OK(cuMemsetD32(word, 1, 1)); };
  set();
  in_thread(set).join();
  set();
  flush();
  const auto calls = driver.calls(cuMemsetD32Async);
  ASSERT_EQ(calls.size(), 3);
  EXPECT_NE(calls[0].thread, calls[1].thread);
  EXPECT_EQ(calls[0].thread, calls[2].thread);
}

TEST_P(Threads, ABlockedWaitHoldsUpNoOtherThread) {
  start();
  CUevent event = new_event();
  EXPECT_OK(cuEventRecord(event, nullptr));
  driver.hold(cuEventSynchronize);
  const std::jthread waiter = in_thread([&] { EXPECT_OK(cuEventSynchronize(event)); });
  driver.await_held(cuEventSynchronize);
  EXPECT_OK(cuMemsetD32(word, 9, 1));
  EXPECT_EQ(read_word(word), 9);
  driver.release(cuEventSynchronize);
}

TEST_P(Threads, OneThatIsCancelledWhileItWaitsLeavesTheSessionWhole) {
  start();
  driver.hold(cuStreamSynchronize);
  std::jthread waiter = in_thread([] { EXPECT_OK(cuStreamSynchronize(nullptr)); });
  driver.await_held(cuStreamSynchronize);
  pthread_cancel(waiter.native_handle());
  driver.release(cuStreamSynchronize);
  waiter.join();
  EXPECT_OK(cuMemsetD32(word, 9, 1));
  EXPECT_EQ(read_word(word), 9);
}

TEST_P(Threads, AHostFunctionMayMakeNoCall) {
  CUresult result = CUDA_SUCCESS;
  start();
  std::function<void()> body = [&] { result = cuCtxSynchronize_v2(context); };
  const CUhostFn run = [](void* own) { (*static_cast<std::function<void()>*>(own))(); };
  EXPECT_OK(cuLaunchHostFunc(nullptr, run, &body));
  EXPECT_OK(cuCtxSynchronize());
  EXPECT_EQ(result, CUDA_ERROR_NOT_PERMITTED);
}

using DeferredCalls = WireTestInMode;
RUN_IN_MODES(DeferredCalls, "tcp", "shm");

TEST_P(DeferredCalls, OneThatIsStuckIsPassedOnlyInOtherStreams) {
  start();
  CUstream stuck = new_stream(CU_STREAM_NON_BLOCKING);
  CUstream other = new_stream(CU_STREAM_NON_BLOCKING);
  driver.hold(cuMemsetD32Async);
  in_thread([&] { EXPECT_OK(cuMemsetD32Async(word, 1, 1, stuck)); }).join();
  in_thread([&] { EXPECT_OK(cuMemsetD8Async(word, 2, 4, stuck)); }).join();
  EXPECT_OK(cuStreamSynchronize(other));
  driver.await_held(cuMemsetD32Async);
  EXPECT_EQ(driver.calls(cuMemsetD8Async).size(), 0);
  driver.release(cuMemsetD32Async);
  EXPECT_OK(cuStreamSynchronize(stuck));
  EXPECT_EQ(read_word(word), 0x02020202);
}

}  // namespace rgpu::test
