// What portable/linking.c links its kernel with.
extern "C" {
__device__ unsigned base = 40;
__device__ unsigned triple(unsigned value) { return 3 * value; }
}
