// Stream-ordered and virtual memory that the client keeps, or has made ahead.

#include "tests/wire/fixture.hpp"

namespace rgpu::test {

class Allocators : public WireTest {
 protected:
  static constexpr std::size_t kBlock = 2 << 20;

  void start_with_pool(cuuint64_t threshold) {
    start();
    driver.on(cuDeviceTotalMem_v2, [](std::size_t* bytes, CUdevice) {
      *bytes = kBlock * 16 * 4;
      return CUDA_SUCCESS;
    });
    driver.on(cuDeviceGetMemPool, [](CUmemoryPool* found, CUdevice) {
      *found = reinterpret_cast<CUmemoryPool>(0x70);
      return CUDA_SUCCESS;
    });
    EXPECT_OK(cuDeviceGetMemPool(&pool, 0));
    EXPECT_OK(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold));
  }

  static CUdeviceptr allocate(std::size_t size, CUstream stream = nullptr) {
    CUdeviceptr address = 0;
    EXPECT_OK(cuMemAllocAsync(&address, size, stream));
    return address;
  }

  std::size_t drivers_frees() {
    EXPECT_OK(cuStreamQuery(new_stream()));  // flush() would give all back
    return driver.calls(cuMemFreeAsync).size();
  }

  std::int64_t trips_of_step() {
    return cost_of([] {
             const CUdeviceptr small = allocate(64);
             EXPECT_OK(cuMemFreeAsync(allocate(kBlock), nullptr));
             EXPECT_OK(cuMemsetD8Async(small, 0, 64, nullptr));
             EXPECT_OK(cuMemFreeAsync(small, nullptr));
             EXPECT_OK(cuStreamSynchronize(nullptr));
           })
        .round_trips;
  }

  // As PyTorch's expandable segments do.
  std::int64_t trips_of_growing(std::size_t blocks) {
    driver.on(cuMemGetInfo_v2, [](std::size_t* available, std::size_t*) {
      *available = kBlock * 1000;
      return CUDA_SUCCESS;
    });
    driver.on(cuMemAddressReserve, [this](CUdeviceptr* made, std::size_t size, auto...) {
      *made = (driver.fresh_address(size + kBlock) / kBlock + 1) * kBlock;
      return CUDA_SUCCESS;
    });
    EXPECT_OK(cuMemAddressReserve(&range, blocks * kBlock, 0, 0, 0));
    handles.resize(blocks);
    return cost_of([&] {
             for (auto& handle : handles) EXPECT_OK(cuMemCreate(&handle, kBlock, &properties, 0));
             for (std::size_t at = 0; at < blocks; ++at)
               EXPECT_OK(cuMemMap(range + at * kBlock, kBlock, 0, handles[at], 0));
             const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
             EXPECT_OK(cuMemSetAccess(range, blocks * kBlock, &access, 1));
           })
        .round_trips;
  }

  CUmemoryPool pool = nullptr;
  CUdeviceptr range = 0;
  std::vector<CUmemGenericAllocationHandle> handles;
  const CUmemAllocationProp properties{CU_MEM_ALLOCATION_TYPE_PINNED,
                                       CU_MEM_HANDLE_TYPE_NONE,
                                       {CU_MEM_LOCATION_TYPE_DEVICE, {0}},
                                       nullptr,
                                       {}};
};

TEST_F(Allocators, AStepReusesWhatItsStreamHasFreed) {
  start_with_pool(UINT64_MAX);
  trips_of_step();
  EXPECT_EQ(trips_of_step(), 1);
  EXPECT_EQ(drivers_frees(), 0);
}

TEST_F(Allocators, APoolWithoutAThresholdReleasesAtAWait) {
  start_with_pool(0);
  trips_of_step();
  EXPECT_EQ(drivers_frees(), 2);
}

TEST_F(Allocators, AnotherStreamGetsAnotherBlock) {
  start_with_pool(UINT64_MAX);
  CUstream stream = new_stream();
  const CUdeviceptr block = allocate(64, stream);
  EXPECT_OK(cuMemFreeAsync(block, stream));
  EXPECT_NE(allocate(64), block);
  EXPECT_EQ(drivers_frees(), 0);
  EXPECT_OK(cuStreamDestroy(stream));
  EXPECT_EQ(drivers_frees(), 1);
}

TEST_F(Allocators, KeptBlocksAreGivenBackBeforeMemoryIsMissed) {
  start_with_pool(UINT64_MAX);
  EXPECT_OK(cuMemFreeAsync(allocate(64), nullptr));
  driver.fail(cuMemAllocAsync, CUDA_ERROR_OUT_OF_MEMORY);
  const CUdeviceptr other = allocate(128);
  EXPECT_EQ(drivers_frees(), 1);
  EXPECT_OK(cuMemFreeAsync(other, nullptr));
  driver.forget_calls();
  new_memory(64);
  EXPECT_EQ(driver.names(), (Names{"cuMemFreeAsync", "cuMemAlloc_v2"}));
}

TEST_F(Allocators, ASixteenthOfTheDeviceIsKeptAtMost) {
  start_with_pool(UINT64_MAX);
  std::vector<CUdeviceptr> blocks(10);
  for (CUdeviceptr& block : blocks) block = allocate(kBlock);
  for (const CUdeviceptr block : blocks) EXPECT_OK(cuMemFreeAsync(block, nullptr));
  EXPECT_EQ(drivers_frees(), 6);
}

TEST_F(Allocators, GrowingARangeTakesFourRoundTrips) {
  start();
  EXPECT_EQ(trips_of_growing(52), 4);
  EXPECT_EQ(driver.calls(cuMemCreate).size() - driver.calls(cuMemRelease).size(), 52);
  driver.fail(cuMemMap, CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemMap(range, kBlock, 0, handles[0], 0), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(Allocators, ALackOfMemoryShowsAtItsOwnCreation) {
  start();
  driver.on(cuMemCreate, [this, left = std::make_shared<int>(5)](auto* handle, auto...) {
    *handle = driver.fresh_handle();
    return --*left >= 0 ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
  });
  driver.on(cuMemGetInfo_v2, [](std::size_t* available, std::size_t*) {
    *available = kBlock * 1000;
    return CUDA_SUCCESS;
  });
  CUmemGenericAllocationHandle handle = 0;
  for (int made = 0; made < 5; ++made) EXPECT_OK(cuMemCreate(&handle, kBlock, &properties, 0));
  EXPECT_EQ(cuMemCreate(&handle, kBlock, &properties, 0), CUDA_ERROR_OUT_OF_MEMORY);
}

TEST_F(Allocators, ALauncherLearnsAPointersAddressWithoutARoundTrip) {
  start_with_pool(0);
  trips_of_growing(2);
  for (const CUdeviceptr pointer : {allocate(64) + 8, range + kBlock}) {
    CUdeviceptr on_device = 0;
    int device = -1;
    EXPECT_EQ(
        cost_of([&] {
          EXPECT_OK(
              cuPointerGetAttribute(&on_device, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, pointer));
          EXPECT_OK(cuPointerGetAttribute(&device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, pointer));
        }).round_trips,
        0);
    EXPECT_EQ(on_device, pointer);
    EXPECT_EQ(device, 0);
  }
}

TEST_F(Allocators, HaveASwitch) {
  setenv("RGPU_NO_SHORTCUT", "pool", 1);
  start_with_pool(UINT64_MAX);
  trips_of_step();
  EXPECT_EQ(trips_of_step(), 3);
  EXPECT_EQ(trips_of_growing(10), 21);
}

}  // namespace rgpu::test
