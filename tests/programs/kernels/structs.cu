// Kernels whose pointers lie inside structs, beside fields that they do not read.

template <int kUnused>
struct Target {
  volatile unsigned* word;
  const void* unused[kUnused];
};

extern "C" __global__ void bump_small(Target<7> target) { *target.word = *target.word + 1; }

extern "C" __global__ void bump_large(Target<63> target) { *target.word = *target.word + 1; }

extern "C" __global__ void await_small(Target<7> target) {
  while (*target.word == 0) __nanosleep(20000);
}
