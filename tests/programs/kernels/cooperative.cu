// The kernel of the cooperative launches in portable/launches.c.
#include <cooperative_groups.h>

// Each block takes the word of the next one, which it can only do once that block has written it.
extern "C" __global__ void rotate(unsigned* words, unsigned rounds) {
  const auto grid = cooperative_groups::this_grid();
  if (threadIdx.x == 0) words[blockIdx.x] = blockIdx.x;
  for (unsigned round = 0; round < rounds; ++round) {
    grid.sync();
    const unsigned next = words[(blockIdx.x + 1) % gridDim.x];
    grid.sync();
    if (threadIdx.x == 0) words[blockIdx.x] = next;
  }
}
