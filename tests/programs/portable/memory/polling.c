/* Flags in mapped memory, which one side writes while the other reads them, with no call between.
 */

#include <time.h>

#include "../graphs/graphs.h"

static void await_word(const unsigned* word, unsigned value) {
  const time_t end = time(NULL) + 60;
  while (peek(word) != value) CHECK(time(NULL) < end);
}

static CUdeviceptr on_device(void* host) {
  CUdeviceptr device = 0;
  CU(cuMemHostGetDevicePointer(&device, host, 0));
  return device;
}

static void take_turns(unsigned* in, unsigned* out, unsigned* data, unsigned words, unsigned step) {
  unsigned rounds = 4, stale = 0;
  CUdeviceptr places[] = {on_device(in), on_device(out), on_device(data), device_zeros(4)};
  *in = *out = 0;
  CU(cuLaunchKernel(kernel_in("polling", "answer"), 1, 1, 1, 1, 1, 1, 0, NULL,
                    (void*[]){places, places + 1, places + 2, &words, &step, &rounds, places + 3},
                    NULL));
  for (unsigned round = 1; round <= rounds; round++) {
    const unsigned mark = round * 0x01010101;
    for (unsigned i = 0; i < words; i += step) data[i] = mark;
    __atomic_store_n(in, mark, __ATOMIC_RELEASE);
    await_word(out, mark);
    CHECK(__atomic_load_n(out, __ATOMIC_ACQUIRE) == mark); /* for ThreadSanitizer to see */
    /* The bulk is read at once. The call waits for the few stores that go with the flag's. */
    if (step == 1 && words > 4) stale += (data[words - 3] != ~mark) + (data[2] != ~mark);
    CU(cuCtxGetCurrent(&(CUcontext){NULL}));
    for (unsigned i = 0; i < words; i += step) stale += data[i] != ~mark;
  }
  CU(cuCtxSynchronize());
  CHECK(stale == 0 && read_word(places[3]) == 0);
}

CASE(polled_flags_follow_their_data_wherever_they_lie) {
  enum { WORDS = 16 * 1024, APART = 2048 };
  start();
  unsigned* block = mapped_zeros(4 * (WORDS + 2 * APART));
  unsigned *data = block + APART, *apart = mapped_zeros(8);
  take_turns(block, block + 1, data, WORDS, 1);
  take_turns(data + WORDS + APART - 2, data + WORDS + APART - 1, data, WORDS, 1);
  take_turns(data - 1, data + WORDS, data, WORDS, 1);
  take_turns(data + WORDS, data - 1, data, WORDS, 1);
  take_turns(apart, apart + 1, data, WORDS, 64);
  take_turns(apart, apart + 1, data, 1, 1);
}

/* The flags are mapped, and have been used, before there is any other kind. */
CASE(polled_flags_follow_data_in_registered_memory) {
  enum { WORDS = 4096 };
  start();
  unsigned *flags = mapped_zeros(4 * WORDS), *data = calloc(WORDS, 4);
  take_turns(flags, flags + 1, flags + 2, 1, 1);
  CU(cuMemHostRegister(data, WORDS * 4, CU_MEMHOSTREGISTER_DEVICEMAP));
  take_turns(flags, flags + 1, data + 2, WORDS - 2, 1);
  take_turns(data, data + 1, flags + 2, WORDS - 2, 1);
  CU(cuMemHostUnregister(data));
  free(data);
}

CASE(polled_flags_follow_a_download) {
  enum { WORDS = 256 * 1024 };
  start();
  unsigned *flag = mapped_zeros(4), *own = calloc(WORDS, 4);
  unsigned* places[] = {pinned_zeros(WORDS * 4), own};
  CU(cuMemHostRegister(own, WORDS * 4, 0));
  const CUdeviceptr device = device_zeros(WORDS * 4);
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  for (unsigned round = 1; round <= 8; round++) {
    unsigned *host = places[round % 2], words = round < 5 ? WORDS : 4;
    CU(cuMemsetD32Async(device, round, words, stream));
    CU(cuMemcpyDtoHAsync(host, device, words * 4, stream));
    CU(cuStreamWriteValue32(stream, ADDRESS(flag), round, 0));
    await_word(flag, round);
    CHECK(peek(host + words - 1) == round && peek(host) == round);
  }
  CU(cuMemHostUnregister(own));
  free(own);
}

/* No memory is mapped: the flag is a download too, and the data lies in another kind of memory. */
CASE(polled_flags_that_are_downloaded_follow_their_data) {
  start();
  unsigned *flag = pinned_zeros(4), *own = calloc(1, 4);
  CU(cuMemHostRegister(own, 4, 0));
  const CUdeviceptr device = device_zeros(8);
  for (unsigned round = 1; round <= 4; round++) {
    CU(cuMemsetD32Async(device, round, 1, NULL));
    CU(cuMemcpyDtoHAsync(own, device, 4, NULL));
    CU(cuMemcpyDtoHAsync(flag, device, 4, NULL));
    CU(cuMemcpyHtoDAsync(device + 4, flag, 4, NULL));
    await_word(flag, round);
    CHECK(peek(own) == round && read_word(device + 4) == round);
  }
  CU(cuMemHostUnregister(own));
  free(own);
}
