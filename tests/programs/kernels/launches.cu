// Kernels for portable/launches.c and portable/libraries.c.
#include <cstdio>

__device__ unsigned counter = 7;
__managed__ unsigned shared_counter = 100;

extern "C" __global__ void count(unsigned step) {
  counter += step;
  shared_counter += step;
}

// Each block writes `scale * its size + offset` through dynamic shared memory.
extern "C" __global__ void describe(float* out, float scale, int offset) {
  extern __shared__ float staged[];
  staged[threadIdx.x] = scale * blockDim.x + offset;
  __syncthreads();
  out[blockIdx.y * gridDim.x + blockIdx.x] = staged[blockDim.x - 1];
}

extern "C" __global__ void speak(int* returned, long long large) {
  if (threadIdx.x != 1) return;
  *returned = printf("%d %5s|%-6.2f|%c %#llx %*u%%\n", -3, "text", 2.5, 'z', large, 4, 9U);
}

extern "C" __global__ void take_from_heap(unsigned** kept, size_t bytes) {
  kept[threadIdx.x] = static_cast<unsigned*>(malloc(bytes));
  if (kept[threadIdx.x] != nullptr) *kept[threadIdx.x] = threadIdx.x;
}

extern "C" __global__ void give_to_heap(unsigned** kept, unsigned* sum) {
  atomicAdd(sum, kept[threadIdx.x] != nullptr ? *kept[threadIdx.x] : 1000);
  free(kept[threadIdx.x]);
}
