/* Launches a kernel through NVIDIA's runtime 10.1. That release's compiler and headers cannot be
 * installed, so these are the calls that nvcc would have written. */

#include <stdio.h>
#include <stdlib.h>

typedef struct {
  unsigned x, y, z;
} Dim3;

/* NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming) */
void** __cudaRegisterFatBinary(const void* wrapper);
void __cudaRegisterFatBinaryEnd(void** handle);
void __cudaRegisterFunction(void** handle, const void* stub, const char* device_name,
                            const char* name, int limit, void*, void*, void*, void*, void*);
int cudaRuntimeGetVersion(int* version);
int cudaMalloc(void** address, size_t bytes);
int cudaMemcpy(void* to, const void* from, size_t bytes, int direction);
int cudaLaunchKernel(const void* stub, Dim3 grid, Dim3 block, void** arguments, size_t, void*);
/* NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming) */

extern const char fatbin[];
__asm__(".section .rodata; .balign 8; fatbin: .incbin \"kernels.fatbin\"; .text");

enum { kUpload = 1, kDownload = 2, kCount = 1000 };

static void check(int result) {
  if (result == 0) return;
  fprintf(stderr, "CUDA error %d\n", result);
  exit(1);
}

int main(void) {
  static const struct {
    unsigned magic, version;
    const void *data, *more;
  } wrapper = {0x466243B1, 1, fatbin, NULL};
  static const char stub = 0;
  void** handle = __cudaRegisterFatBinary(&wrapper);
  __cudaRegisterFunction(handle, &stub, "add", "add", -1, NULL, NULL, NULL, NULL, NULL);
  __cudaRegisterFatBinaryEnd(handle);

  unsigned values[kCount];
  unsigned count = kCount;
  unsigned amount = 7;
  for (unsigned i = 0; i < count; ++i) values[i] = i;
  void* data = NULL;
  void* arguments[] = {&data, &count, &amount};
  check(cudaMalloc(&data, sizeof values));
  check(cudaMemcpy(data, values, sizeof values, kUpload));
  check(cudaLaunchKernel(&stub, (Dim3){8, 1, 1}, (Dim3){128, 1, 1}, arguments, 0, NULL));
  check(cudaMemcpy(values, data, sizeof values, kDownload));

  unsigned sum = 0;
  for (unsigned i = 0; i < count; ++i) sum += values[i];
  int version = 0;
  check(cudaRuntimeGetVersion(&version));
  printf("runtime %d, sum %u\n", version, sum);
  return 0;
}
