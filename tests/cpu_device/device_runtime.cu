// The kernels of device_runtime_test.cpp.
#define KERNEL extern "C" __global__ void

KERNEL append(unsigned* digits, unsigned digit) { *digits = *digits * 10 + digit; }

KERNEL child(unsigned* digits, unsigned digit) {
  *digits = *digits * 10 + digit;
  if (blockIdx.x == 1) append<<<1, 1>>>(digits, digit + 1);
}

// A tail launch follows all the others, and a launch of a bad shape does not run.
KERNEL parent(unsigned* digits, unsigned digit) {
  *digits = digit;
  append<<<1, 1, 0, cudaStreamTailLaunch>>>(digits, 9);
  append<<<1, 2048>>>(digits, 8);
  child<<<2, 1>>>(digits, digit + 1);
}

KERNEL count_arrivals(unsigned* words) {
  atomicAdd(words, 1);
  cudaCGSynchronize(cudaCGGetIntrinsicHandle(cudaCGScopeGrid), 0);
  words[1 + blockIdx.x] = words[0];
}

KERNEL frees(void* pointer) { free(pointer); }
