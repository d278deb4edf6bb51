#include <cassert>
#include <cstdio>

#include "tests/cpu_device/portable.hpp"

#define KERNEL extern "C" __global__ void

__device__ int global_id() { return blockIdx.x * blockDim.x + threadIdx.x; }

KERNEL integers(const std::uint64_t* in, std::uint64_t* out) {
  const int i = global_id();
  portable::integers(in[2 * i], in[2 * i + 1], out + i * portable::kIntegerResults);
}

KERNEL math_f32(const float* in, float* out) {
  portable::math(in[global_id()], out + global_id() * portable::kMathResults);
}

KERNEL math_f64(const double* in, double* out) {
  portable::math(in[global_id()], out + global_id() * portable::kMathResults);
}

KERNEL tiled_product(const float* a, const float* b, float* c, int n) {
  __shared__ float tile_a[8][8], tile_b[8][8];
  const int x = threadIdx.x, y = threadIdx.y;
  const int row = blockIdx.y * 8 + y, column = blockIdx.x * 8 + x;
  float sum = 0;
  for (int k = 0; k < n; k += 8) {
    tile_a[y][x] = a[row * n + k + x];
    tile_b[y][x] = b[(k + y) * n + column];
    __syncthreads();
    for (int i = 0; i < 8; ++i) sum += tile_a[y][i] * tile_b[i][x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}

// The last warp relies on running in step, as older reductions do.
KERNEL lockstep_sum(const int4* in, int* total) {
  extern __shared__ int partial[];
  const int t = threadIdx.x;
  const int4 four = in[global_id()];
  partial[t] = four.x + four.y + four.z + four.w;
  __syncthreads();
  for (int half = blockDim.x / 2; half > 32; half /= 2) {
    if (t < half) partial[t] += partial[t + half];
    __syncthreads();
  }
  if (t >= 32) return;
  volatile int* shared = partial;
  for (int half = 32; half > 0; half /= 2) shared[t] = shared[t] + shared[t + half];
  if (t == 0) atomicAdd(total, shared[0]);
}

KERNEL warps(const int* in, int* out) {
  const int t = threadIdx.x;
  const int value = in[t];
  int scan = value;
  for (int step = 1; step < 32; step *= 2) {
    const int below = __shfl_up_sync(~0U, scan, step);
    if (t % 32 >= step) scan += below;
  }
  out += t * 8;
  out[0] = scan;
  out[1] = __shfl_down_sync(~0U, value, 3, 8);
  out[2] = __shfl_xor_sync(~0U, value, 5);
  out[3] = __shfl_sync(~0U, value, 2, 16);
  const unsigned odd = __ballot_sync(~0U, value & 1);
  out[4] = odd;
  out[5] = value & 1 ? __shfl_sync(odd, value, __ffs(odd) - 1) : __all_sync(~odd, value % 2 == 0);
  out[6] = __match_any_sync(~0U, value % 3);
  out[7] = __syncthreads_count(value % 5 == 0);
}

KERNEL atomics(const int* in, int* bins, int* extremes, double* total) {
  __shared__ int local_bins[16];
  if (threadIdx.x < 16) local_bins[threadIdx.x] = 0;
  __syncthreads();
  const int value = in[global_id()];
  atomicAdd(&local_bins[value & 15], 1);
  atomicMin(&extremes[0], value);
  atomicMax(&extremes[1], value);
  atomicAdd(total, value);
  while (atomicCAS(&extremes[2], 0, 1) != 0) {
  }
  *static_cast<volatile int*>(&extremes[3]) += 1;
  __threadfence();
  atomicExch(&extremes[2], 0);
  __syncthreads();
  if (threadIdx.x < 16) atomicAdd(&bins[threadIdx.x], local_bins[threadIdx.x]);
}

__device__ __noinline__ int fibonacci(int n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

__device__ __noinline__ int square(int n) { return n * n; }

__device__ __noinline__ portable::Mixed shifted(portable::Mixed mixed, int* which) {
  mixed.offsets[(*which)++ % 3] += mixed.tag;
  return mixed;
}

__device__ int (*functions[2])(int) = {fibonacci, square};

KERNEL calls(char first, portable::Mixed mixed, long long* out) {
  int which = threadIdx.x;
  const portable::Mixed result = shifted(mixed, &which);
  out[threadIdx.x] = first + functions[threadIdx.x % 2](which) +
                     result.offsets[threadIdx.x % 3] * result.scale + result.bias;
}

__device__ int table[4] = {10, 20, 30};
__device__ int* cursor = &table[1];
__constant__ float factors[2] = {1.5F, -2.0F};

KERNEL variables(float* out) {
  out[threadIdx.x] = cursor[threadIdx.x] * factors[threadIdx.x];
  atomicAdd(&table[3], 1);
}

KERNEL asserts(int value) { assert(value > 0); }

KERNEL prints(int value) { printf("%d\n", value); }
