/* Seeded random programs, checked against a model. NUMBER shifts the seeds.
 *
 * Each thread owns some buffers and hops between streams, joining each to the last with an event,
 * so that its work has one order. It never waits, but for a rare check of everything.
 */

#include "../harness.h"

enum { THREADS = 3, STEPS = 600, BUFFERS = 3, STREAMS = 5, WORDS = 6000 };

struct player {
  unsigned seed;
  CUdeviceptr device[BUFFERS];
  unsigned* host[BUFFERS];
  unsigned device_model[BUFFERS][WORDS], host_model[BUFFERS][WORDS];
};

static unsigned draw(struct player* player, unsigned below) {
  return rand_r(&player->seed) % below;
}

static void scramble(void* buffer) {
  unsigned* words = buffer;
  for (unsigned i = 0; i < WORDS; i++) words[i] = words[i] * 3 + i;
}

static void take_step(struct player* p, CUstream stream) {
  const unsigned to = draw(p, BUFFERS), from = draw(p, BUFFERS), value = draw(p, 1000);
  const size_t count = 1 + draw(p, draw(p, 2) ? 64 : WORDS), first = draw(p, WORDS - count + 1);
  const size_t size = count * sizeof(unsigned), offset = first * sizeof(unsigned);
  switch (draw(p, 6)) {
    case 0:
      CU(cuMemcpyHtoDAsync(p->device[to] + offset, p->host[from], size, stream));
      memcpy(&p->device_model[to][first], p->host_model[from], size);
      break;
    case 1:
      CU(cuMemcpyDtoHAsync(&p->host[to][first], p->device[from], size, stream));
      memcpy(&p->host_model[to][first], p->device_model[from], size);
      break;
    case 2:
      CU(cuLaunchHostFunc(stream, scramble, p->host[to]));
      scramble(p->host_model[to]);
      break;
    case 3:
      CU(cuMemsetD32Async(p->device[to] + offset, value, count, stream));
      for (size_t i = 0; i < count; i++) p->device_model[to][first + i] = value;
      break;
    case 4:
      if (to == from) break;
      CU(cuMemcpyDtoDAsync(p->device[to] + offset, p->device[from], size, stream));
      memcpy(&p->device_model[to][first], p->device_model[from], size);
      break;
    default:
      launch_fold(stream, p->device[to], value);
      p->device_model[to][0] = p->device_model[to][0] * 31 + value;
  }
}

static void check_everything(struct player* p, CUstream stream, CUevent event) {
  unsigned seen[WORDS];
  CU(cuEventRecord(event, stream));
  CU(draw(p, 2) ? cuStreamSynchronize(stream) : cuEventSynchronize(event));
  for (int i = 0; i < BUFFERS; i++) CHECK(memcmp(p->host[i], p->host_model[i], sizeof seen) == 0);
  const unsigned buffer = draw(p, BUFFERS);
  CU(cuMemcpyDtoHAsync(seen, p->device[buffer], sizeof seen, stream));
  CU(cuStreamSynchronize(stream));
  CHECK(memcmp(seen, p->device_model[buffer], sizeof seen) == 0);
}

static void play(void* own) {
  struct player* p = own;
  CUstream streams[STREAMS] = {NULL, CU_STREAM_PER_THREAD, new_stream(0),
                               new_stream(CU_STREAM_NON_BLOCKING),
                               new_stream(CU_STREAM_NON_BLOCKING)};
  CUstream stream = NULL;
  CUevent event = new_event(CU_EVENT_DISABLE_TIMING);
  for (int i = 0; i < BUFFERS; i++) {
    p->device[i] = device_zeros(sizeof p->device_model[i]);
    p->host[i] = pinned_zeros(sizeof p->host_model[i]);
  }
  for (int step = 1; step <= STEPS; step++) {
    if (draw(p, 3) == 0) {
      CU(cuEventRecord(event, stream));
      stream = streams[draw(p, STREAMS)];
      CU(cuStreamWaitEvent(stream, event, 0));
    }
    take_step(p, stream);
    if (draw(p, 15) == 0 || step == STEPS) check_everything(p, stream, event);
  }
}

CASE(random_programs_match_their_model) {
  static struct player players[THREADS];
  pthread_t threads[THREADS];
  start();
  for (int i = 0; i < THREADS; i++) {
    players[i].seed = number * THREADS + i;
    threads[i] = in_thread(play, &players[i]);
  }
  for (int i = 0; i < THREADS; i++) join(threads[i]);
}
