// Which calls wait: the switch of each kind of shortcut, and what is learnt from an accepted call.

#include "tests/wire/fixture.hpp"

namespace rgpu::test {

class Switches : public WireTest {
 protected:
  // The kinds of which a call waits, although the same call has been accepted before.
  Names kinds_that_wait(const char* turned_off) {
    setenv("RGPU_NO_SHORTCUT", turned_off, 1);
    start();
    CUevent event = new_event();
    std::vector<CUdeviceptr> blocks{new_memory(64), new_memory(64)};
    int warp = 0;
    const std::vector<std::pair<std::string, std::function<CUresult()>>> calls{
        {"launch", [&] { return launch(nullptr, 1); }},
        {"copy", [&] { return cuMemsetD8Async(word, 0, 4, nullptr); }},
        {"free",
         [&] {
           const CUdeviceptr block = blocks.back();
           blocks.pop_back();
           return cuMemFree(block);
         }},
        {"query", [&] { return cuDeviceGetAttribute(&warp, CU_DEVICE_ATTRIBUTE_WARP_SIZE, 0); }},
        {"other", [&] { return cuEventRecord(event, nullptr); }}};
    Names waiting;
    for (const auto& each : calls) {
      EXPECT_OK(each.second());
      if (cost_of([&] { EXPECT_OK(each.second()); }).round_trips != 0)
        waiting.push_back(each.first);
    }
    return waiting;
  }
};

class OneSwitch : public Switches, public testing::WithParamInterface<const char*> {};

TEST_P(OneSwitch, MakesOnlyItsKindWait) {
  EXPECT_EQ(kinds_that_wait(GetParam()), Names{GetParam()});
}

INSTANTIATE_TEST_SUITE_P(, OneSwitch, testing::Values("launch", "copy", "free", "query", "other"),
                         [](const auto& kind) { return kind.param; });

TEST_F(Switches, ThoseOfOtherApisLeaveTheDriverAlone) {
  EXPECT_EQ(kinds_that_wait("library,tensorrt"), Names{});
}

TEST_F(Switches, AreReadAsPeopleTypeThem) {
  EXPECT_EQ(kinds_that_wait(" Free, LAUNCH,\r"), (Names{"launch", "free"}));
}

TEST_F(Switches, SyncIsAllOfThem) {
  setenv("RGPU_SYNC", "1", 1);
  EXPECT_EQ(kinds_that_wait(""), (Names{"launch", "copy", "free", "query", "other"}));
}

TEST_F(Switches, ACallThatWaitsGetsTheDriversOwnError) {
  setenv("RGPU_NO_SHORTCUT", "launch", 1);
  start();
  EXPECT_OK(launch(nullptr, 1));
  driver.fail(cuLaunchKernel, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
  EXPECT_EQ(launch(nullptr, 2), CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
  EXPECT_OK(cuCtxSynchronize());
}

TEST_F(Switches, WithoutTheOneForFreesNoBlockIsReused) {
  setenv("RGPU_NO_SHORTCUT", "free", 1);
  reserves_share = true;
  start();
  EXPECT_OK(cuMemFree(new_memory(1 << 20)));
  new_memory(1 << 20);
  EXPECT_EQ(driver.calls(cuMemFree).size(), 1);
  EXPECT_EQ(driver.calls(cuMemAlloc).size(), 2);
}

class Launches : public WireTest {
 protected:
  CUresult launch_with(unsigned grid, unsigned block, unsigned shared_bytes) {
    unsigned value = 0;
    std::array<void*, 2> parameters{&word, &value};
    return cuLaunchKernel(kernel, grid, 1, 1, block, 1, 1, shared_bytes, nullptr, parameters.data(),
                          nullptr);
  }

  bool waits(unsigned grid, unsigned block, unsigned shared_bytes) {
    return cost_of([&] { EXPECT_OK(launch_with(grid, block, shared_bytes)); }).round_trips != 0;
  }
};

TEST_F(Launches, WaitOnlyForANewBlockOrMoreSharedMemory) {
  start();
  EXPECT_TRUE(waits(1, 32, 100));
  EXPECT_FALSE(waits(9, 32, 100));
  EXPECT_FALSE(waits(1, 32, 0));
  EXPECT_TRUE(waits(1, 32, 101));
  EXPECT_FALSE(waits(1, 32, 101));
  EXPECT_TRUE(waits(1, 64, 0));
}

class CheckedLaunches : public Launches {
 protected:
  // With a kernel of up to 256 threads and 1,000 bytes of shared memory.
  void start_with_limits(bool has_fixed_block = false, int stack_bytes = 0) {
    start();
    driver.on(cuFuncGetAttribute, [=](int* value, CUfunction_attribute which, CUfunction) {
      *value = which == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK           ? 256
               : which == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES ? 1000
               : which == CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES              ? stack_bytes
                                                                          : 0;
      return CUDA_SUCCESS;
    });
    if (has_fixed_block) driver.fail(cuGraphAddKernelNode_v2, CUDA_ERROR_INVALID_VALUE);
    EXPECT_OK(cuModuleGetFunction(&kernel, module, "limited"));
  }
};

TEST_F(CheckedLaunches, WaitOnlyPastTheFunctionsLimits) {
  start_with_limits();
  EXPECT_FALSE(waits(1, 32, 0));
  EXPECT_FALSE(waits(7, 256, 1000));
  EXPECT_TRUE(waits(1, 257, 0));
  EXPECT_TRUE(waits(1, 0, 0));
  EXPECT_TRUE(waits(0, 32, 0));
  EXPECT_TRUE(waits(1, 32, 1001));
  EXPECT_OK(cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 10));
  EXPECT_FALSE(waits(1, 32, 10));
  EXPECT_TRUE(waits(1, 32, 11));
}

TEST_F(CheckedLaunches, WaitIfTheBlockIsCompiledIn) {
  start_with_limits(true);
  EXPECT_TRUE(waits(1, 256, 0));
  EXPECT_FALSE(waits(2, 256, 0));
  EXPECT_TRUE(waits(1, 32, 0));
}

TEST_F(CheckedLaunches, WaitOnceIfTheStackMayHaveToGrow) {
  start_with_limits(false, 4096);
  EXPECT_TRUE(waits(1, 32, 0));
  EXPECT_FALSE(waits(1, 64, 0));
}

TEST_F(CheckedLaunches, HaveASwitch) {
  setenv("RGPU_NO_SHORTCUT", "shape", 1);
  start_with_limits();
  EXPECT_TRUE(waits(1, 32, 0));
}

TEST_F(Launches, ARejectedShapeIsNotLearnt) {
  start();
  EXPECT_TRUE(waits(1, 32, 100));
  driver.fail(cuLaunchKernel, CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(launch_with(1, 32, 1 << 20), CUDA_ERROR_INVALID_VALUE);
  EXPECT_TRUE(waits(1, 32, 1 << 20));
}

TEST_F(Launches, AnAcceptanceThatCrossesAChangeOfSettingsIsNotKept) {
  start();
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  driver.hold(cuLaunchKernel);
  std::jthread launcher = in_thread([&] { EXPECT_OK(launch(stream, 1)); });
  driver.await_held(cuLaunchKernel);
  EXPECT_OK(cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 0));
  driver.release(cuLaunchKernel);
  launcher.join();
  EXPECT_EQ(cost_of([&] { EXPECT_OK(launch(stream, 2)); }).round_trips, 1);
}

}  // namespace rgpu::test
