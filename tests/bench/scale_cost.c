/* scale_cost objects|threads|copy COUNT: puts a load on the driver, and checks its results.
 *
 * Prints the seconds that it took, and then waits for a line while the load is still live. */

#define _POSIX_C_SOURCE 200809L
#include <cuda.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define REQUIRE(condition) ((condition) ? (void)0 : fail(#condition))
#define CU(call) REQUIRE((call) == CUDA_SUCCESS)

static CUcontext context;

static _Noreturn void fail(const char* what) {
  fprintf(stderr, "scale_cost: not true: %s\n", what);
  exit(1);
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* That many events, each recorded, and as many allocations. */
static void objects(size_t count) {
  for (size_t i = 0; i < count; i++) {
    CUevent event = NULL;
    CUdeviceptr block = 0;
    CU(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    CU(cuMemAlloc(&block, 16));
    CU(cuEventRecord(event, NULL));
  }
  CU(cuCtxSynchronize());
}

static void* count_up(void* unused) {
  CUstream stream = NULL;
  CUdeviceptr word = 0;
  CU(cuCtxSetCurrent(context));
  CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  CU(cuMemAlloc(&word, sizeof(unsigned)));
  for (unsigned step = 0, found = 0; step < 500; step++) {
    CU(cuMemsetD32Async(word, step, 1, stream));
    CU(cuMemcpyDtoHAsync(&found, word, sizeof found, stream));
    REQUIRE(found == step);
  }
  return unused;
}

static void threads(size_t count) {
  pthread_t all[256];
  REQUIRE(count <= 256);
  for (size_t i = 0; i < count; i++) REQUIRE(pthread_create(&all[i], NULL, count_up, NULL) == 0);
  for (size_t i = 0; i < count; i++) pthread_join(all[i], NULL);
}

/* That many bytes up, and down again. */
static void copy(size_t size) {
  static unsigned char* bytes;
  CUdeviceptr block = 0;
  REQUIRE((bytes = malloc(size)) != NULL);
  for (size_t i = 0; i < size; i += 4096) bytes[i] = i / 4096 % 251;
  CU(cuMemAlloc(&block, size));
  CU(cuMemcpyHtoD(block, bytes, size));
  memset(bytes, 255, size);
  CU(cuMemcpyDtoH(bytes, block, size));
  for (size_t i = 0; i < size; i += 4096) REQUIRE(bytes[i] == i / 4096 % 251);
}

int main(int argc, char** argv) {
  REQUIRE(argc == 3);
  CU(cuInit(0));
  CU(cuDevicePrimaryCtxRetain(&context, 0));
  CU(cuCtxSetCurrent(context));
  const double start = now();
  (argv[1][0] == 'o' ? objects : argv[1][0] == 't' ? threads : copy)(strtoull(argv[2], NULL, 10));
  printf("%g\n", now() - start);
  fflush(stdout);
  getchar();
  return 0;
}
