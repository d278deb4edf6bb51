/* What kernels.cu offers to the cases. */
#pragma once

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The host addresses by which the runtime knows the kernels and variables. */
extern const struct Registered {
  const void* add;     /* (unsigned* data, unsigned count, unsigned value) */
  const void* scale;   /* (unsigned* out): out[i] = table[i] * factor */
  const void* reverse; /* (unsigned* data), through dynamic shared memory */
  const void* sample;  /* (cudaTextureObject_t, float* out, float x, float y) */
  const void* paint;   /* (cudaSurfaceObject_t, int x, int y, float value) */
  const void* repeat;  /* (cudaGraphConditionalHandle, unsigned* left): goes on until left is 0 */
  const void* table;   /* __device__ unsigned[8], at first 1 to 8 */
  const void* factor;  /* __constant__ unsigned, at first 3 */
} registered;

/* Launches with <<<>>>. */
void add_in_chevrons(unsigned blocks, unsigned threads, cudaStream_t stream, unsigned* data,
                     unsigned count, unsigned value);

/* Adds 1 to the first word, the first two, and so on up to `depth` words. Each launch is among the
 * arguments of the next. */
unsigned* add_nested(unsigned* data, unsigned count, unsigned depth);

/* A __managed__ word, at first 5, and a launch that doubles it. */
unsigned* tally_address(void);
void double_tally(void);

#ifdef __cplusplus
}
#endif
