// Start-up, devices and contexts.
#include <array>

#include "tests/cpu_device/fixture.hpp"

namespace rgpu::cpu {
namespace {

using CpuContext = DeviceTest;

// Runs `step` in a new process, where the driver has not been initialised.
template <class Step>
void expect_in_new_process(Step step, CUresult expected, const char* message = "") {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(std::_Exit(step()), testing::ExitedWithCode(expected), message);
}

CUresult initialise_with(const char* devices) {
  setenv("RGPU_CPU_DEVICES", devices, 1);
  return cuInit(0);
}

TEST(CpuStart, CallsNeedCuInit) {
  expect_in_new_process(cuCtxSynchronize, CUDA_ERROR_NOT_INITIALIZED);
}

TEST(CpuStart, ThereMayBeNoDevice) {
  expect_in_new_process([] { return initialise_with("0"); }, CUDA_ERROR_NO_DEVICE);
}

TEST(CpuStart, ABadDeviceCountIsExplained) {
  expect_in_new_process([] { return initialise_with("17"); }, CUDA_ERROR_INVALID_VALUE,
                        "RGPU_CPU_DEVICES.*0 to 16");
}

// The buses of the devices that are visible, out of three, as the digits of a number.
int visible_buses(const char* list) {
  setenv("CUDA_VISIBLE_DEVICES", list, 1);
  if (const CUresult result = initialise_with("3")) return result;
  int buses = 0;
  int bus = 0;
  for (CUdevice device = 0;
       cuDeviceGetAttribute(&bus, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, device) == CUDA_SUCCESS;
       ++device) {
    buses = 10 * buses + bus;
  }
  return buses;
}

TEST(CpuStart, VisibleDevicesAreChosenAndOrdered) {
  const std::pair<const char*, int> lists[] = {
      {"2,0", 31},
      {"1,7,0", 2},
      {"GPU-72677075-2d63-7075-2d64-657669636502,1", 32},
      {"GPU-7267", CUDA_ERROR_NO_DEVICE},  // it could be any of them
      {"", CUDA_ERROR_NO_DEVICE},
      {"-1,0", CUDA_ERROR_NO_DEVICE},
      {"1,1", CUDA_ERROR_INVALID_DEVICE}};
  for (const auto& entry : lists) {
    expect_in_new_process([&] { return visible_buses(entry.first); },
                          static_cast<CUresult>(entry.second));
  }
}

TEST_F(CpuContext, DevicesAnswerEveryAttribute) {
  int value = 0;
  for (int attribute = 1; attribute < CU_DEVICE_ATTRIBUTE_MAX; ++attribute) {
    EXPECT_OK(cuDeviceGetAttribute(&value, static_cast<CUdevice_attribute>(attribute), 1));
  }
  constexpr auto kMajor = CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
  EXPECT_OK(cuDeviceGetAttribute(&value, kMajor, 0));
  EXPECT_EQ(value, 12);
  EXPECT_EQ(cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_MAX, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuDeviceGetAttribute(nullptr, kMajor, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuDeviceGetAttribute(&value, kMajor, 2), CUDA_ERROR_INVALID_DEVICE);
  EXPECT_EQ(cuDeviceGet(&value, -1), CUDA_ERROR_INVALID_DEVICE);
}

TEST_F(CpuContext, DevicesHaveNames) {
  std::array<char, 32> text{};
  EXPECT_OK(cuDeviceGetName(text.data(), text.size(), 0));
  EXPECT_STREQ(text.data(), "rgpu CPU device");
  CUdevice device = 0;
  EXPECT_OK(cuDeviceGetPCIBusId(text.data(), text.size(), 1));
  EXPECT_OK(cuDeviceGetByPCIBusId(&device, text.data()));
  EXPECT_EQ(device, 1);
}

TEST_F(CpuContext, EachThreadHasAStack) {
  CUcontext second = nullptr;
  CUcontext found = nullptr;
  CUdevice device = 0;
  ASSERT_OK(cuCtxCreate_v4(&second, nullptr, 0, 1));
  EXPECT_OK(cuCtxGetDevice(&device));
  EXPECT_EQ(device, 1);
  EXPECT_EQ(std::async(std::launch::async, cuCtxSynchronize).get(), CUDA_ERROR_INVALID_CONTEXT);
  EXPECT_OK(cuCtxPopCurrent_v2(&found));
  EXPECT_EQ(found, second);
  EXPECT_OK(cuCtxPushCurrent_v2(second));
  EXPECT_OK(cuCtxDetach(second));
  EXPECT_OK(cuCtxGetCurrent(&found));
  EXPECT_EQ(found, context);
  EXPECT_EQ(cuCtxSetCurrent(second), CUDA_ERROR_INVALID_CONTEXT);
}

TEST_F(CpuContext, DestructionWaitsAndReleasesEverything) {
  unsigned word = 0;
  const CUdeviceptr address = allocate(1 << 20);
  CUstream stream = new_stream();
  ASSERT_OK(cuMemHostRegister_v2(&word, 4, 0));
  Gate gate(stream);
  ASSERT_OK(cuStreamWriteValue32_v2(stream, address_of(&word), 8, 0));
  auto destruction = on_another_thread([this] { return cuCtxDestroy_v2(context); });
  EXPECT_TRUE(is_blocked(destruction));
  gate.open();
  EXPECT_OK(destruction.get());
  EXPECT_EQ(word, 8);
  EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_CONTEXT_IS_DESTROYED);
  EXPECT_EQ(cuStreamQuery(stream), CUDA_ERROR_INVALID_HANDLE);

  ASSERT_OK(cuCtxCreate_v2(&context, 0, 0));
  EXPECT_EQ(cuMemFree_v2(address), CUDA_ERROR_INVALID_VALUE);
  EXPECT_OK(cuMemHostRegister_v2(&word, 4, 0));
}

TEST_F(CpuContext, ThePrimaryHandleSurvivesAReset) {
  CUcontext primary = nullptr;
  CUcontext again = nullptr;
  ASSERT_OK(cuDevicePrimaryCtxRetain(&primary, 0));
  ASSERT_OK(cuCtxSetCurrent(primary));
  EXPECT_EQ(cuCtxDestroy_v2(primary), CUDA_ERROR_INVALID_CONTEXT);
  ASSERT_OK(launch(kernel_of("trap;"), {}, CUdeviceptr{}));
  ASSERT_OK(cuDevicePrimaryCtxReset_v2(0));
  EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_CONTEXT_IS_DESTROYED);
  ASSERT_OK(cuDevicePrimaryCtxRetain(&again, 0));
  EXPECT_EQ(again, primary);
  EXPECT_OK(cuCtxSynchronize());

  for (const int expected : {1, 0}) {
    unsigned flags = 0;
    int active = 0;
    EXPECT_OK(cuDevicePrimaryCtxRelease_v2(0));
    EXPECT_OK(cuDevicePrimaryCtxGetState(0, &flags, &active));
    EXPECT_EQ(active, expected);
  }
  EXPECT_EQ(cuDevicePrimaryCtxRelease_v2(0), CUDA_ERROR_INVALID_CONTEXT);
}

TEST_F(CpuContext, KeepsItsSettings) {
  std::size_t limit = 0;
  unsigned flags = 0;
  EXPECT_OK(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 4096));
  EXPECT_OK(cuCtxGetLimit(&limit, CU_LIMIT_STACK_SIZE));
  EXPECT_EQ(limit, 4096);
  EXPECT_EQ(cuCtxSetFlags(CU_CTX_SCHED_SPIN | CU_CTX_SCHED_YIELD), CUDA_ERROR_INVALID_VALUE);
  EXPECT_OK(cuCtxSetFlags(CU_CTX_SCHED_YIELD));
  EXPECT_OK(cuCtxGetFlags(&flags));
  EXPECT_EQ(flags, CU_CTX_SCHED_YIELD);
}

}  // namespace
}  // namespace rgpu::cpu
