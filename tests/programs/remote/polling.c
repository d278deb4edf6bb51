/* How long a write to mapped memory takes to be seen. */

#include <time.h>

#include "../harness.h"

static double milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* Prints the time of each round trip, from host to kernel and back, when the host has changed 1
 * MiB. */
CASE(times_polling) {
  unsigned *block = NULL, words = 1, rounds = 50;
  start();
  CU(cuMemHostAlloc((void**)&block, MIB, CU_MEMHOSTALLOC_DEVICEMAP));
  fill(block, MIB, 1);
  unsigned *in = block, *out = block + 1, *data = block + 2;
  CUdeviceptr stale = device_zeros(4);
  CU(cuLaunchKernel(kernel_in("polling", "answer"), 1, 1, 1, 1, 1, 1, 0, NULL,
                    (void*[]){&in, &out, &data, &words, &words, &rounds, &stale}, NULL));
  for (unsigned round = 1; round <= rounds; round++) {
    memset(data, (int)round, MIB - 8);
    const double began = milliseconds();
    __atomic_store_n(in, round * 0x01010101, __ATOMIC_RELEASE);
    while (__atomic_load_n(out, __ATOMIC_ACQUIRE) != round * 0x01010101) usleep(50);
    printf("%.2f\n", milliseconds() - began);
  }
  CU(cuCtxSynchronize());
  pause_for_test();
}
