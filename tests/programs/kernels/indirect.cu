// A pointer that no launch shows.

extern "C" __global__ void follow(unsigned** holder) { **holder = 1; }
