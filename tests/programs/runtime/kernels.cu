#include "kernels.h"

__device__ unsigned table[8] = {1, 2, 3, 4, 5, 6, 7, 8};
__constant__ unsigned factor = 3;
__managed__ unsigned tally = 5;

extern "C" __global__ void add_words(unsigned* data, unsigned count, unsigned value) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) data[i] += value;
}

__global__ void scale(unsigned* out) { out[threadIdx.x] = table[threadIdx.x] * factor; }

__global__ void reverse(unsigned* data) {
  extern __shared__ unsigned staged[];
  staged[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  data[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x];
}

__global__ void sample(cudaTextureObject_t texture, float* out, float x, float y) {
  *out = tex2D<float>(texture, x, y);
}

__global__ void paint(cudaSurfaceObject_t surface, int x, int y, float value) {
  surf2Dwrite(value, surface, x * static_cast<int>(sizeof value), y);
}

__global__ void repeat(cudaGraphConditionalHandle handle, unsigned* left) {
  cudaGraphSetConditional(handle, --*left != 0);
}

template <unsigned kTimes>
__global__ void multiply_tally() {
  tally *= kTimes;
}

const Registered registered = {(void*)add_words, (void*)scale,  (void*)reverse, (void*)sample,
                               (void*)paint,     (void*)repeat, table,          &factor};

void add_in_chevrons(unsigned blocks, unsigned threads, cudaStream_t stream, unsigned* data,
                     unsigned count, unsigned value) {
  add_words<<<blocks, threads, 0, stream>>>(data, count, value);
}

unsigned* add_nested(unsigned* data, unsigned count, unsigned depth) {
  if (depth != 0) add_words<<<1, depth>>>(add_nested(data, count, depth - 1), count, 1);
  return data;
}

unsigned* tally_address() { return &tally; }

void double_tally() { multiply_tally<2><<<1, 1>>>(); }
