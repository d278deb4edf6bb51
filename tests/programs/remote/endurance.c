/* Work that checks itself, for links that break and servers that run for long. */

#include <stdatomic.h>

#include "../harness.h"

enum { MOST_WORDS = 3 << 18 };

static atomic_bool is_over;
static unsigned rest_ms, full_rounds;

static unsigned next_random(unsigned* state) {
  return (*state = *state * 1664525 + 1013904223) >> 8;
}

/* Mostly small, so that there are many calls, and now and then of several frames. */
static unsigned random_count(unsigned* state) {
  return 1 + next_random(state) % (MOST_WORDS >> next_random(state) % 16);
}

typedef struct {
  unsigned* words;
  unsigned count, seed, calls;
} Refill;

static void refill(void* argument) {
  Refill* work = argument;
  fill(work->words, work->count * sizeof(unsigned), work->seed);
  work->calls++;
}

/* A launch that was lost, repeated or moved shows in the fold, and a callback in its count. */
static void work_until_over(void* seed) {
  const size_t most = MOST_WORDS * sizeof(unsigned);
  unsigned state = (unsigned)(uintptr_t)seed, folded = 0, rounds = 0;
  const CUdeviceptr data = device_zeros(most), word = device_zeros(4);
  unsigned *source = pinned_zeros(most), *result = pinned_zeros(most);
  unsigned *pageable = malloc(most), *scratch = malloc(most);
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  Refill work = {source, 0, 0, 0};
  CHECK(pageable != NULL && scratch != NULL);
  for (; !is_over || rounds == 0; rounds++) {
    work.count = rounds < full_rounds ? MOST_WORDS : random_count(&state);
    work.seed = next_random(&state);
    const size_t size = work.count * sizeof(unsigned);
    if (rounds % 3 == 0) {
      CU(cuLaunchHostFunc(stream, refill, &work));
    } else {
      refill(&work);
    }
    if (rounds % 3 == 2) {
      memcpy(pageable, source, size);
      CU(cuMemcpyHtoDAsync(data, pageable, size, stream));
      memset(pageable, 0, size);
    } else {
      CU(cuMemcpyHtoDAsync(data, source, size, stream));
    }
    for (unsigned launches = next_random(&state) % 20; launches > 0; launches--) {
      launch_fold(stream, word, launches + rounds);
      folded = folded * 31 + launches + rounds;
    }
    launch_add(stream, data, 1, 7);
    CU(cuMemcpyDtoHAsync(result, data, size, stream));
    CU(cuStreamSynchronize(stream));
    CHECK(work.calls == rounds + 1 && read_word(word) == folded);
    CHECK(result[0] == source[0] + 7 && memcmp(result + 1, source + 1, size - 4) == 0);

    CUdeviceptr spare = 0;
    CU(cuMemAlloc(&spare, size));
    check_copies_with(scratch, pageable, spare, size, work.seed);
    CU(cuMemFree(spare));
    if (rest_ms != 0 && rounds >= full_rounds) sleep_ms(rest_ms);
  }
  free(scratch);
  free(pageable);
}

/* Works on two threads, until a line comes on stdin, or for NUMBER milliseconds if that is given.
 */
CASE(checks_itself) {
  start();
  const pthread_t threads[] = {in_thread(work_until_over, (void*)1),
                               in_thread(work_until_over, (void*)2)};
  if (number != 0) {
    sleep_ms(number);
  } else {
    pause_for_test();
  }
  is_over = true;
  join(threads[0]);
  join(threads[1]);
}

/* It starts with its heaviest load. The staging memory for that would otherwise be taken whenever
 * both threads first happen to draw large sizes at once, and look like growth. */
CASE(checks_itself_at_leisure) {
  full_rounds = 500;
  rest_ms = 100;
  checks_itself();
}

/* The memory goes while the link is down, before the worker has its bytes. */
CASE(frees_the_source_of_an_upload) {
  start();
  const CUdeviceptr device = device_zeros(64 * KIB);
  unsigned* source = pinned_zeros(64 * KIB);
  *source = 42;
  pause_for_test();
  CU(cuMemcpyHtoDAsync(device, source, 64 * KIB, NULL));
  CU(cuMemFreeHost(source));
  CHECK(read_word(device) == 42);
}

/* Sends NUMBER MiB without waiting. */
CASE(outruns_the_link) {
  start();
  const CUdeviceptr device = device_zeros(MIB);
  void* pageable = calloc(1, MIB);
  pause_for_test();
  for (long sent = 0; sent < number; sent++) {
    CU(cuMemcpyHtoDAsync(device, pageable, MIB, NULL));
    for (int i = 0; i < 100; i++) launch_add(NULL, device, 1, 1);
  }
  CHECK(read_word(device) == 100);
  free(pageable);
}
