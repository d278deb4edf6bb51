// Round trips of the calls that programs make at every step.

#include "tests/wire/fixture.hpp"

namespace rgpu::test {

class Costs : public WireTest {
 protected:
  Cost cost_of_steps(int steps, const std::function<void()>& step) {
    return cost_of([&] {
      for (int done = 0; done < steps; ++done) step();
    });
  }

  void ask_for_state(CUstream stream) {
    CUcontext current = nullptr;
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    unsigned type = 0;
    int warp = 0;
    EXPECT_OK(cuCtxGetCurrent(&current));
    EXPECT_OK(cuCtxSetCurrent(current));
    EXPECT_OK(cuDeviceGetAttribute(&warp, CU_DEVICE_ATTRIBUTE_WARP_SIZE, 0));
    EXPECT_OK(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, word));
    EXPECT_OK(cuStreamIsCapturing(stream, &capture));
    EXPECT_EQ(current, context);
    EXPECT_EQ(warp, 32);
    EXPECT_EQ(type, CU_MEMORYTYPE_DEVICE);
    EXPECT_EQ(capture, CU_STREAM_CAPTURE_STATUS_NONE);
  }

  static void use_an_event_and_a_stream() {
    CUstream stream = new_stream();
    CUevent event = new_event(CU_EVENT_DISABLE_TIMING);
    EXPECT_OK(cuEventRecord(event, stream));
    EXPECT_OK(cuStreamWaitEvent(nullptr, event, 0));
    EXPECT_OK(cuEventDestroy(event));
    EXPECT_OK(cuStreamDestroy(stream));
  }

  static void allocate_and_free() {
    const CUdeviceptr address = new_memory(1 << 20);
    EXPECT_OK(cuMemsetD32(address, 0, 16));
    EXPECT_OK(cuMemFree(address));
  }
};

TEST_F(Costs, StateIsKnownFromTheFirstCall) {
  start();
  CUstream stream = new_stream();
  flush();
  driver.forget_calls();
  const Cost cost = cost_of_steps(1000, [&] { ask_for_state(stream); });
  EXPECT_EQ(cost.round_trips, 0);
  EXPECT_EQ(cost.calls, 5 * 1000);
  EXPECT_LT(cost.bytes_sent, 1000);  // heartbeats
  flush();
  EXPECT_EQ(driver.names(), Names{});
}

TEST_F(Costs, EventsAndStreamsCostNoRoundTrip) {
  start();
  EXPECT_EQ(cost_of_steps(20, use_an_event_and_a_stream).round_trips, 0);
  EXPECT_OK(cuCtxSynchronize());
  EXPECT_EQ(driver.calls(cuStreamWaitEvent).size(), 20);
}

TEST_F(Costs, AQueryIsAskedOnce) {
  constexpr auto kShared = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  start();
  driver.on(cuFuncGetAttribute, [&](int* value, CUfunction_attribute, CUfunction) {
    *value = static_cast<int>(driver.calls(cuFuncSetAttribute).at(0)["value"]);
    return CUDA_SUCCESS;
  });
  CUevent event = new_event();
  EXPECT_OK(cuEventRecord(event, nullptr));
  EXPECT_OK(cuStreamSynchronize(nullptr));
  const auto step = [&] {
    unsigned flags = 0;
    int value = 0;
    EXPECT_OK(cuDevicePrimaryCtxGetState(0, &flags, &value));
    EXPECT_OK(cuModuleGetFunction(&kernel, module, "kernel"));
    EXPECT_OK(cuFuncSetAttribute(kernel, kShared, 64));
    EXPECT_OK(cuFuncGetAttribute(&value, kShared, kernel));
    EXPECT_OK(cuFuncSetBlockShape(kernel, 32, 1, 1));
    EXPECT_OK(cuEventQuery(event));
    EXPECT_EQ(value, 64);
  };
  cost_of_steps(2, step);
  EXPECT_EQ(cost_of_steps(20, step).round_trips, 0);
}

TEST_F(Costs, AFreeCostsNoRoundTrip) {
  start();
  EXPECT_EQ(cost_of_steps(20, allocate_and_free).round_trips, 20);
}

TEST_F(Costs, UnderAReservedShareAFreeAndAnAllocationBecomeAWaitForTheDevice) {
  reserves_share = true;
  start();
  allocate_and_free();
  driver.forget_calls();
  EXPECT_EQ(cost_of(allocate_and_free).round_trips, 0);
  flush();
  EXPECT_EQ(driver.names(),
            (Names{"cuMemsetD32Async", "cuCtxSynchronize", "cuMemsetD32Async", "cuMemFree_v2"}));
}

TEST_F(Costs, TheOffSwitchMakesEveryCallWait) {
  setenv("RGPU_SYNC", "1", 1);
  start();
  CUstream stream = new_stream();
  EXPECT_EQ(cost_of_steps(20, use_an_event_and_a_stream).round_trips, 6 * 20);
  // The context stack stays in the client.
  EXPECT_EQ(cost_of_steps(20, [&] { ask_for_state(stream); }).round_trips, 3 * 20);
}

}  // namespace rgpu::test
