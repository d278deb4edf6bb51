#include <atomic>
#include <csignal>
#include <thread>

#include "tests/cpu_device/fixture.hpp"

namespace rgpu::cpu {
namespace {

class CpuStream : public DeviceTest {
 protected:
  // Whether work queued on `second` waits for earlier work on `first`.
  bool waits_for(CUstream second, CUstream first) {
    CUevent event = new_event();
    Gate gate(first);
    EXPECT_OK(cuEventRecord(event, second));
    for (int i = 0; i < 10 && cuEventQuery(event) != CUDA_SUCCESS; ++i) {
      std::this_thread::sleep_for(kSettle);
    }
    const bool waits = cuEventQuery(event) == CUDA_ERROR_NOT_READY;
    gate.open();
    EXPECT_OK(cuCtxSynchronize());
    return waits;
  }

  static CUevent new_event(unsigned flags = 0) {
    CUevent event = nullptr;
    EXPECT_OK(cuEventCreate(&event, flags));
    return event;
  }
};

TEST_F(CpuStream, TheLegacyStreamOrdersBlockingStreams) {
  CUstream blocking = new_stream(CU_STREAM_DEFAULT);
  EXPECT_TRUE(waits_for(nullptr, blocking));
  EXPECT_TRUE(waits_for(blocking, CU_STREAM_LEGACY));
  EXPECT_TRUE(waits_for(CU_STREAM_PER_THREAD, nullptr));
  EXPECT_FALSE(waits_for(CU_STREAM_PER_THREAD, blocking));
  EXPECT_FALSE(waits_for(nullptr, new_stream()));
  EXPECT_FALSE(waits_for(new_stream(), nullptr));
}

TEST_F(CpuStream, EachThreadHasItsOwnStream) {
  const Gate gate(CU_STREAM_PER_THREAD);
  EXPECT_EQ(cuStreamQuery(CU_STREAM_PER_THREAD), CUDA_ERROR_NOT_READY);
  EXPECT_OK(on_another_thread([] { return cuStreamQuery(CU_STREAM_PER_THREAD); }).get());
}

TEST_F(CpuStream, AFullQueueBlocksOnlyItsCaller) {
  CUstream stream = new_stream();
  const CUdeviceptr address = allocate(8);
  Gate gate(stream);
  for (int i = 1; i < 1024; ++i) ASSERT_OK(cuMemsetD32Async(address, i, 1, stream));
  auto one_more = on_another_thread([=] { return cuMemsetD32Async(address, 1024, 1, stream); });
  EXPECT_TRUE(is_blocked(one_more));
  EXPECT_OK(cuMemsetD32_v2(address + 4, 9, 1));
  EXPECT_EQ(download<unsigned>(address + 4, 1)[0], 9);
  gate.open();
  EXPECT_OK(one_more.get());
  EXPECT_OK(cuStreamSynchronize(stream));
  EXPECT_EQ(download<unsigned>(address, 1)[0], 1024);
}

TEST_F(CpuStream, AWaitFollowsTheRecordThatCameBeforeIt) {
  CUstream first = new_stream();
  CUstream second = new_stream();
  CUevent event = new_event();
  Gate gate(first);
  ASSERT_OK(cuEventRecord(event, first));
  ASSERT_OK(cuStreamWaitEvent(second, event, 0));
  ASSERT_OK(cuEventRecord(event, new_stream()));
  EXPECT_OK(cuEventSynchronize(event));
  EXPECT_OK(cuEventDestroy_v2(event));
  EXPECT_OK(cuStreamDestroy_v2(first));
  EXPECT_EQ(cuStreamQuery(first), CUDA_ERROR_INVALID_HANDLE);
  auto wait = on_another_thread([=] { return cuStreamSynchronize(second); });
  EXPECT_TRUE(is_blocked(wait));
  gate.open();
  EXPECT_OK(wait.get());
}

TEST_F(CpuStream, EventsMeasureTime) {
  CUevent start = new_event();
  CUevent end = new_event();
  CUevent untimed = new_event(CU_EVENT_DISABLE_TIMING);
  float milliseconds = 0;
  EXPECT_EQ(cuEventElapsedTime_v2(&milliseconds, start, end), CUDA_ERROR_INVALID_HANDLE);
  ASSERT_OK(cuEventRecord(untimed, nullptr));
  ASSERT_OK(cuEventRecord(start, nullptr));
  ASSERT_OK(cuEventSynchronize(start));
  Gate gate(nullptr);
  ASSERT_OK(cuEventRecord(end, nullptr));
  EXPECT_EQ(cuEventElapsedTime_v2(&milliseconds, start, end), CUDA_ERROR_NOT_READY);
  std::this_thread::sleep_for(kSettle);
  gate.open();
  ASSERT_OK(cuEventSynchronize(end));
  EXPECT_OK(cuEventElapsedTime_v2(&milliseconds, start, end));
  EXPECT_GE(milliseconds, kSettle.count());
  EXPECT_EQ(cuEventElapsedTime_v2(&milliseconds, untimed, end), CUDA_ERROR_INVALID_HANDLE);
}

TEST_F(CpuStream, HostFunctionsTakeTurnsAndMayNotCallCuda) {
  std::atomic<int> running = 0;
  auto function = [](void* data) {
    auto& count = *static_cast<std::atomic<int>*>(data);
    EXPECT_EQ(++count % 100, 1);
    EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_NOT_PERMITTED);
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    EXPECT_TRUE(sigismember(&blocked, SIGINT));
    std::this_thread::sleep_for(kSettle / 5);
    count += 99;
  };
  for (int i = 0; i < 4; ++i) ASSERT_OK(cuLaunchHostFunc(new_stream(), function, &running));
  EXPECT_OK(cuCtxSynchronize());
  EXPECT_EQ(running, 400);
}

TEST_F(CpuStream, KernelsOnTwoStreamsCanTalk) {
  const auto consumer = kernel_of(R"(
      wait: ld.volatile.u32 r0, [p]; setp.eq.u32 q0, r0, 0; @q0 bra wait;
      ld.u32 r1, [p+4]; st.u32 [p+8], r1;)");
  const auto producer = kernel_of("st.u32 [p+4], 42; membar.gl; atom.exch.b32 r0, [p], 1;");
  const CUdeviceptr words = upload<unsigned>({0, 0, 0});
  ASSERT_OK(launch(consumer, {.stream = new_stream()}, words));
  ASSERT_OK(launch(producer, {.stream = new_stream()}, words));
  ASSERT_OK(cuCtxSynchronize());
  EXPECT_EQ(download<unsigned>(words + 8, 1)[0], 42);
}

TEST_F(CpuStream, WorksAgainAfterItsThreadHasGoneIdle) {
  const CUdeviceptr word = upload<unsigned>({3});
  std::this_thread::sleep_for(std::chrono::milliseconds(1200));
  EXPECT_EQ(download<unsigned>(word, 1)[0], 3);
}

}  // namespace
}  // namespace rgpu::cpu
