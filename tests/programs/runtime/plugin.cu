// A library of relocatable device code, in two units: this file with and without SECOND_UNIT.

#ifdef SECOND_UNIT

__device__ unsigned calls;
__device__ unsigned times_seven(unsigned value) { return value * 7 + calls++; }

#else

extern __device__ unsigned times_seven(unsigned value);

__global__ void apply(unsigned* word) { *word = times_seven(*word); }

// Multiplies a word by 7, and adds the number of earlier calls.
extern "C" void apply_plugin(unsigned* word) { apply<<<1, 1>>>(word); }

#endif
