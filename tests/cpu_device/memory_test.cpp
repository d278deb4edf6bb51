#include <array>

#include "tests/cpu_device/fixture.hpp"

namespace rgpu::cpu {
namespace {

class CpuMemory : public DeviceTest {
 protected:
  static std::size_t free_bytes() {
    std::size_t free = 0;
    std::size_t total = 0;
    EXPECT_OK(cuMemGetInfo_v2(&free, &total));
    return free;
  }
};

TEST_F(CpuMemory, IsAccountedExactly) {
  constexpr std::size_t kAll = std::size_t{4} << 30;
  ASSERT_EQ(free_bytes(), kAll);
  const CUdeviceptr small = allocate(1);
  const CUdeviceptr rest = allocate(kAll - 512);
  EXPECT_EQ(rest % 512, 0);
  EXPECT_EQ(free_bytes(), 0);
  CUdeviceptr more = 0;
  EXPECT_EQ(cuMemAlloc_v2(&more, 1), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(cuMemAlloc_v2(&more, ~std::size_t{0}), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(cuMemFree_v2(rest + 512), CUDA_ERROR_INVALID_VALUE);
  EXPECT_OK(cuMemFree_v2(rest));
  EXPECT_OK(cuMemFree_v2(small));
  EXPECT_EQ(cuMemFree_v2(small), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(allocate(kAll), small);
}

TEST_F(CpuMemory, RangesAreCheckedAtTheCall) {
  const CUdeviceptr address = allocate(100);
  std::array<char, 200> bytes{};
  EXPECT_OK(cuMemcpyHtoD_v2(address + 1, bytes.data(), 99));
  EXPECT_EQ(cuMemcpyHtoD_v2(address + 1, bytes.data(), 100), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemcpyDtoH_v2(nullptr, address, 1), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemcpyDtoH_v2(pinned_words(1), address, 5), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemcpy(address_of(bytes.data()), address + 100, 1), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemsetD32Async(address, 0, 26, nullptr), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemsetD32Async(address + 2, 0, 1, nullptr), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemsetD2D8Async(address, 1ULL << 63, 0, 1, 3, nullptr), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(CpuMemory, FillsAndCopies) {
  const CUdeviceptr first = allocate(16);
  const CUdeviceptr second = allocate(16);
  EXPECT_OK(cuMemsetD8_v2(first, 1, 16));
  EXPECT_OK(cuMemsetD2D16Async(first + 2, 8, 7, 2, 2, nullptr));
  EXPECT_OK(cuMemcpyDtoD_v2(second, first, 16));
  EXPECT_EQ(download<short>(second, 8), (std::vector<short>{257, 7, 7, 257, 257, 7, 7, 257}));
}

TEST_F(CpuMemory, PinnedIsReadInStreamOrderAndPageableAtTheCall) {
  const CUdeviceptr address = allocate(8);
  unsigned* pinned = pinned_words(3);
  unsigned pageable = 1;
  pinned[0] = pinned[1] = pinned[2] = 1;
  Gate gate(nullptr);
  ASSERT_OK(cuMemcpyHtoDAsync_v2(address, pinned, 4, nullptr));
  ASSERT_OK(cuMemcpyHtoDAsync_v2(address + 4, &pageable, 4, nullptr));
  ASSERT_OK(cuMemcpyDtoHAsync_v2(pinned + 1, address, 8, nullptr));
  pinned[0] = pageable = 2;
  EXPECT_EQ(pinned[1], 1);
  auto download =
      on_another_thread([&] { return cuMemcpyDtoHAsync_v2(&pageable, address + 4, 4, nullptr); });
  EXPECT_TRUE(is_blocked(download));
  gate.open();
  EXPECT_OK(download.get());
  EXPECT_EQ((std::vector{pinned[1], pinned[2], pageable}), (std::vector<unsigned>{2, 1, 1}));
}

TEST_F(CpuMemory, KernelsReachRegisteredMemory) {
  std::array<unsigned, 4> words{};
  CUdeviceptr address = 0;
  ASSERT_OK(cuMemHostRegister_v2(words.data(), 12, 0));
  EXPECT_EQ(cuMemHostRegister_v2(&words[2], 8, 0), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
  ASSERT_OK(cuMemHostGetDevicePointer_v2(&address, &words[1], 0));
  ASSERT_OK(launch(kernel_of("st.u32 [p], 5;"), {}, address));
  ASSERT_OK(cuStreamWriteValue32_v2(nullptr, address + 4, 6, 0));
  ASSERT_OK(cuMemHostUnregister(words.data()));
  EXPECT_EQ(words, (std::array<unsigned, 4>{0, 5, 6, 0}));
  EXPECT_EQ(cuMemHostUnregister(words.data()), CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
  EXPECT_EQ(cuMemHostRegister_v2(reinterpret_cast<void*>(allocate(8)), 8, 0),
            CUDA_ERROR_INVALID_VALUE);
}

TEST_F(CpuMemory, FreesAndLoadsWaitButAllocationsDoNot) {
  const CUdeviceptr address = allocate(4);
  unsigned* pinned = pinned_words(1);
  unsigned word = 0;
  Gate gate(new_stream());
  allocate(4);
  pinned_words(1);
  EXPECT_OK(cuMemHostRegister_v2(&word, 4, 0));
  std::array calls{on_another_thread([=] { return cuMemFree_v2(address); }),
                   on_another_thread([=] { return cuMemFreeHost(pinned); }),
                   on_another_thread([&] { return cuModuleLoadData(&module, kPtxHeader); })};
  for (const auto& call : calls) EXPECT_TRUE(is_blocked(call));
  gate.open();
  for (auto& call : calls) EXPECT_OK(call.get());
}

TEST_F(CpuMemory, PointersDescribeThemselves) {
  const CUdeviceptr address = allocate(100);
  std::array names{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                   CU_POINTER_ATTRIBUTE_RANGE_SIZE, CU_POINTER_ATTRIBUTE_CONTEXT};
  using Values = std::array<std::uint64_t, 4>;
  auto describe = [&](CUdeviceptr pointer) {
    Values values{};
    void* outputs[] = {&values[0], &values[1], &values[2], &values[3]};
    EXPECT_OK(cuPointerGetAttributes(4, names.data(), outputs, pointer));
    return values;
  };
  EXPECT_EQ(describe(address + 9),
            (Values{CU_MEMORYTYPE_DEVICE, address, 100, address_of(context)}));
  EXPECT_EQ(describe(address_of(pinned_words(1)))[0], CU_MEMORYTYPE_HOST);
  EXPECT_EQ(describe(address_of(&names)), Values{});
  unsigned value = 1;
  EXPECT_OK(cuPointerSetAttribute(&value, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address));
  value = 0;
  EXPECT_OK(cuPointerGetAttribute(&value, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address));
  EXPECT_EQ(value, 1);
  EXPECT_EQ(cuPointerGetAttribute(&value, names[0], address + 100), CUDA_ERROR_INVALID_VALUE);
}

}  // namespace
}  // namespace rgpu::cpu
