extern "C" __global__ void fill(unsigned* out) { out[threadIdx.x] = threadIdx.x * 3 + 1; }
