/* The driver has pools and large reservations at low addresses, where a program may have a heap. */

#include <sys/mman.h>

#include "../../harness.h"

#define GIB ((size_t)1 << 30)

/* As the heap of a program that is not position-independent grows. Sanitizers have their own
 * plans for those addresses. */
static void grow_heap(size_t from, size_t to) {
#ifdef __SANITIZE_THREAD__
  to = from;
#endif
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
  for (; from < to; from += GIB) {
    if (mmap((void*)from, GIB, PROT_READ, flags, -1, 0) == MAP_FAILED) break;
  }
}

static void check_pool(void) {
  CUdeviceptr block = 0;
  CU(cuMemAllocAsync(&block, MIB, NULL));
  check_copies_of(pinned_zeros(MIB), block, MIB, 1);
  CU(cuMemFreeAsync(block, NULL));
}

CASE(a_pool_after_a_large_heap) {
  grow_heap(4 * GIB, 20 * GIB);
  start();
  check_pool();
}

CASE(a_pool_after_a_heap_that_has_grown_since_the_start) {
  start();
  grow_heap(4 * GIB, 20 * GIB);
  check_pool();
}
