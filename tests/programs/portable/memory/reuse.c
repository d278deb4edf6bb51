/* A free that is followed by an allocation of the same size, which rgpu may skip under a reserved
 * share. */

#include "../../harness.h"

CASE(a_block_that_is_allocated_again_follows_earlier_work) {
  start();
  CUstream first = new_stream(CU_STREAM_NON_BLOCKING), second = new_stream(CU_STREAM_NON_BLOCKING);
  for (unsigned round = 0; round < 3; round++) {
    CUdeviceptr block = 0;
    CU(cuMemAlloc(&block, 4 * KIB));
    launch_linger(first, 20);
    launch_add(first, block, 1, 1000);
    CU(cuMemFree(block));
    CU(cuMemAlloc(&block, 4 * KIB));
    CU(cuMemsetD32Async(block, round, 1, second));
    CU(cuCtxSynchronize());
    CHECK(read_word(block) == round);
    CU(cuMemFree(block));
  }
}

CASE(a_block_that_is_not_allocated_again_is_free) {
  size_t before = 0, after = 0, total = 0;
  CUdeviceptr block = 0;
  unsigned word = 0;
  start();
  /* Another process may allocate meanwhile. */
  for (size_t size = 8 * MIB; size < 128 * MIB && (before == 0 || after != before);
       size += 2 * MIB) {
    CU(cuMemGetInfo(&before, &total));
    CU(cuMemAlloc(&block, size));
    CU(cuMemFree(block));
    CU(cuMemGetInfo(&after, &total));
  }
  CHECK(after == before);
  CU(cuMemAlloc(&block, 8 * MIB));
  CU(cuMemFree(block));
  REJECTED(cuMemFree(block));
  CU(cuMemAlloc(&block, 8 * MIB));
  CU(cuMemFree(block));
  REJECTED(cuMemcpyDtoH(&word, block, sizeof word));
}

CASE(each_allocation_has_an_id_of_its_own) {
  unsigned long long ids[2] = {0};
  start();
  for (size_t i = 0; i < COUNT(ids); i++) {
    CUdeviceptr block = 0;
    CU(cuMemAlloc(&block, MIB));
    CU(cuPointerGetAttribute(&ids[i], CU_POINTER_ATTRIBUTE_BUFFER_ID, block));
    CU(cuMemFree(block));
  }
  CHECK(ids[0] != ids[1]);
}
