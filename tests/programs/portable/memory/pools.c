/* The stream-ordered allocator and its pools. */

#include "../../mappings.h"

static uint64_t figure(CUmemoryPool pool, CUmemPool_attribute attribute) {
  uint64_t value = 0;
  CU(cuMemPoolGetAttribute(pool, attribute, &value));
  return value;
}

/* Each buffer is freed long before the stream gets to it, and may lie where the last one did. */
static void check_stream_order(CUstream stream) {
  enum { ROUNDS = 8, WORDS = 64 };
  const CUdeviceptr results = device_zeros(ROUNDS * 4);
  CUdeviceptr scratch = 0;
  launch_add(stream, results, WORDS / 8, 0);
  sem_t* gate = NULL;
  for (unsigned round = 0; round < ROUNDS; round++) {
    CU(cuMemAllocAsync(&scratch, WORDS * 4 + round, stream));
    if (round == 0) gate = close_gate(stream);
    CU(cuMemsetD32Async(scratch, round, WORDS, stream));
    launch_add(stream, scratch, WORDS, 100);
    CU(cuMemcpyDtoDAsync(results + 4 * round, scratch + 4 * (WORDS - 1), 4, stream));
    CU(cuMemFreeAsync(scratch, stream));
  }
  open_gate(gate);
  CU(cuStreamSynchronize(stream));
  for (unsigned round = 0; round < ROUNDS; round++) {
    CHECK(read_word(results + 4 * round) == 100 + round);
  }
  CU(cuMemFreeAsync(results, stream));
}

static void check_figures(CUmemoryPool pool, CUstream stream) {
  uint64_t value = UINT64_MAX;
  CUdeviceptr first = 0, second = 0, base = 0;
  size_t size = 0;
  CU(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &value));
  CHECK(figure(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) == UINT64_MAX);
  CU(cuMemAllocFromPoolAsync(&first, MIB, pool, stream));
  CU(cuMemAllocFromPoolAsync(&second, 3 * MIB, pool, stream));
  CU(cuStreamSynchronize(stream));
  CHECK(figure(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT) == 4 * MIB);
  check_copies_of(pinned_zeros(MIB), first, MIB, 1);

  CHECK(pointer_attribute(CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, first + 5) == (uintptr_t)pool);
  CHECK(pointer_attribute(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, first) == CU_MEMORYTYPE_DEVICE);
  CHECK(pointer_attribute(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, first) == 0);
  CHECK(pointer_attribute(CU_POINTER_ATTRIBUTE_CONTEXT, first) == 0);
  CHECK(pointer_attribute(CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, first) == 0);
  CU(cuMemGetAddressRange(&base, &size, second + 9));
  CHECK(base == second && size == 3 * MIB);
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemFreeAsync(first + 4, stream));
  REJECTED(cuMemsetD8Async(second, 0, 1024 * MIB, stream));

  CU(cuMemFreeAsync(second, stream));
  CU(cuMemFree(first));
  CU(cuStreamSynchronize(stream));
  OBSERVE(figure(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT));
  CU(cuCtxSynchronize());
  OBSERVE(figure(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT));
  CHECK(figure(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH) == 4 * MIB);
  CHECK(figure(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT) >= 4 * MIB);
  REJECTED(cuMemFreeAsync(second, stream));
  CU(cuMemPoolTrimTo(pool, 0));
  CHECK(figure(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT) == 0);
  EXPECT(CUDA_ERROR_INVALID_VALUE,
         cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH, &value));
  value = 0;
  CU(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH, &value));
  CHECK(figure(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH) == 0);
  EXPECT(CUDA_ERROR_OUT_OF_MEMORY, cuMemAllocFromPoolAsync(&first, 256 * MIB, pool, stream));
}

static void check_settings(CUmemoryPool pool) {
  int reuse[2] = {0, 77};
  CUmemLocation here = on_device(0), nowhere = on_device(99);
  CUmemAccessDesc access = {here, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemAccess_flags flags = 0;
  CHECK(figure(pool, CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC) == 1);
  CU(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC, reuse));
  reuse[0] = 5;
  CU(cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC, reuse));
  CHECK(reuse[0] == 0 && reuse[1] == 77);
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemPoolGetAttribute(pool, 0, reuse));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemPoolSetAttribute(pool, 999, reuse));
  REJECTED(cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, NULL));

  CU(cuMemPoolSetAccess(pool, &access, 1));
  CU(cuMemPoolGetAccess(&flags, pool, &here));
  CHECK(flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  REJECTED(cuMemPoolGetAccess(&flags, pool, &nowhere));
  access.flags = CU_MEM_ACCESS_FLAGS_PROT_NONE;
  REJECTED(cuMemPoolSetAccess(pool, &access, 1));
}

static void check_current_pool(CUmemoryPool pool) {
  CUmemoryPool standard = NULL, found = NULL;
  CUmemLocation here = on_device(0);
  CUdeviceptr address = 0;
  CU(cuDeviceGetDefaultMemPool(&standard, 0));
  CU(cuMemGetDefaultMemPool(&found, &here, CU_MEM_ALLOCATION_TYPE_PINNED));
  CHECK(standard != NULL && found == standard);
  CU(cuDeviceSetMemPool(0, pool));
  CU(cuMemGetMemPool(&found, &here, CU_MEM_ALLOCATION_TYPE_PINNED));
  CHECK(found == pool);
  CU(cuMemSetMemPool(&here, CU_MEM_ALLOCATION_TYPE_PINNED, standard));
  CU(cuDeviceGetMemPool(&found, 0));
  CHECK(found == standard);
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemPoolDestroy(standard));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemGetMemPool(&found, &here, CU_MEM_ALLOCATION_TYPE_INVALID));
  REJECTED(cuDeviceGetDefaultMemPool(&found, 99));
  REJECTED(cuDeviceGetMemPool(NULL, 0));

  /* An allocation outlives its pool. */
  CU(cuDeviceSetMemPool(0, pool));
  CU(cuMemAllocAsync(&address, 4, NULL));
  CHECK(figure(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT) >= 4);
  CU(cuMemPoolDestroy(pool));
  CU(cuDeviceGetMemPool(&found, 0));
  CHECK(found == standard);
  CU(cuMemsetD32(address, 9, 1));
  CHECK(read_word(address) == 9);
  CU(cuMemFreeAsync(address, NULL));
}

static void check_that_memory_outlives_a_context(void) {
  CUcontext other = NULL;
  CUdeviceptr address = 0;
  CU(cuCtxCreate(&other, NULL, 0, 0));
  CU(cuMemAllocAsync(&address, 4, NULL));
  CU(cuMemsetD32(address, 6, 1));
  CU(cuCtxSynchronize());
  CU(cuCtxDestroy(other));
  launch_add(NULL, address, 1, 1);
  CHECK(read_word(address) == 7);
  CU(cuMemFreeAsync(address, CU_STREAM_PER_THREAD));
  CU(cuCtxSynchronize());
}

CASE(pools) {
  CUdeviceptr address = 1;
  CUmemPoolProps nonsense = {0};
  start();
  CHECK(device_attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) == 1);
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  CUmemoryPool pool = new_pool(CU_MEM_HANDLE_TYPE_NONE, 64 * MIB);
  check_stream_order(stream);
  check_figures(pool, stream);
  check_settings(pool);
  check_current_pool(pool);
  check_that_memory_outlives_a_context();
  OBSERVE(cuMemAllocAsync(&address, 0, stream));
  OBSERVE(cuMemFreeAsync(0, stream));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemAllocAsync(NULL, 4, stream));
  EXPECT(CUDA_ERROR_OUT_OF_MEMORY, cuMemAllocAsync(&address, (size_t)1 << 50, stream));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemPoolCreate(&pool, &nonsense));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemPoolCreate(&pool, NULL));
}
