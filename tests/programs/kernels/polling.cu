// A kernel and its host that signal each other through flags in mapped memory.

extern "C" __global__ void await(volatile unsigned* flag, unsigned value) {
  while (*flag != value) __nanosleep(20000);
}

// For each round: waits until `in` says that the data is the host's, counts the words that are not,
// overwrites them, and says so in `out`. One word in each `step` is data. Words that look like
// flags themselves are stored within a few instructions of the flag, and are only waited for.
extern "C" __global__ void answer(volatile unsigned* in, volatile unsigned* out,
                                  volatile unsigned* data, unsigned words, unsigned step,
                                  unsigned rounds, unsigned* stale) {
  for (unsigned round = 1; round <= rounds; round++) {
    const unsigned mark = round * 0x01010101;
    while (*in != mark) __nanosleep(1000);
    __threadfence_system();
    for (unsigned i = 0; i < words; i += step) {
      while (data[i] != mark) *stale += step == 1 && i >= 2 && i + 2 < words;
      data[i] = ~mark;
    }
    __threadfence_system();
    *out = mark;
  }
}
