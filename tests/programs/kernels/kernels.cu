// The kernels of the end-to-end programs.

struct Mixed {
  short small;
  double wide;
  char tail[5];
};

__device__ unsigned table[4] = {11, 22, 33, 44};

extern "C" __global__ void add(unsigned* data, unsigned count, unsigned value) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) data[i] += value;
}

// Not commutative, so the result tells the order of launches.
extern "C" __global__ void fold(unsigned* word, unsigned value) { *word = *word * 31 + value; }

extern "C" __global__ void mixed(char first, double* out, Mixed middle, float last) {
  out[0] = first;
  out[1] = middle.small;
  out[2] = middle.wide;
  out[3] = middle.tail[4];
  out[4] = last;
}

extern "C" __global__ void double_table() { table[threadIdx.x] *= 2; }

extern "C" __global__ void reverse(unsigned* data) {
  extern __shared__ unsigned staged[];
  staged[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  data[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x];
}

static __device__ unsigned long long nanoseconds() {
  unsigned long long time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

extern "C" __global__ void linger(unsigned milliseconds) {
  const unsigned long long end = nanoseconds() + milliseconds * 1000000ULL;
  while (nanoseconds() < end) __nanosleep(500000);
}
