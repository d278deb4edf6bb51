// Kernels for graphs: two that steer conditional nodes, and one for random programs.

extern "C" __global__ void choose(cudaGraphConditionalHandle handle, const unsigned* choice) {
  cudaGraphSetConditional(handle, *choice);
}

extern "C" __global__ void count_down(cudaGraphConditionalHandle handle, unsigned* left) {
  cudaGraphSetConditional(handle, --*left);
}

// Reads one range and changes another, in a way that tells the order of launches.
extern "C" __global__ void blend(unsigned* to, const unsigned* from, unsigned count,
                                 unsigned value) {
  for (unsigned i = 0; i < count; i++) to[i] = to[i] * 3 + from[i] + value;
}
