/* An upload from pinned memory reads it when the stream gets there, whatever holds the stream. */

#include "../../partner.h"
#include "../graphs/graphs.h"

/* NVIDIA's driver may read a short source at the call. */
enum { WORDS = 64 * 1024 };

enum hold { VALUE, VALUE_64, BATCH, GRAPH, MAPPED_VALUE, KERNEL, HOLDS };
enum route { DIRECT, EVENT, LEGACY, ROUTES };

static CUfunction await;

static void hold(enum hold way, CUstream stream, CUdeviceptr word) {
  CUstreamBatchMemOpParams wait = memory_operation(CU_STREAM_MEM_OP_WAIT_VALUE_32, word, 1);
  if (way == VALUE || way == MAPPED_VALUE) CU(cuStreamWaitValue32(stream, word, 1, 0));
  if (way == VALUE_64) CU(cuStreamWaitValue64(stream, word, 1, 0));
  if (way == BATCH) CU(cuStreamBatchMemOp(stream, 1, &wait, 0));
  if (way == KERNEL) {
    CU(cuLaunchKernel(await, 1, 1, 1, 1, 1, 1, 0, stream, (void*[]){&word, &(unsigned){1}}, NULL));
  }
  if (way == GRAPH) {
    begin_capture(stream);
    CU(cuStreamWaitValue32(stream, word, 1, 0));
    CU(cuGraphLaunch(instantiate(end_capture(stream)), stream));
  }
}

static void check_upload(enum hold way, enum route route, unsigned* source) {
  unsigned* flag = way >= MAPPED_VALUE ? mapped_zeros(8) : NULL;
  const CUdeviceptr word = flag != NULL ? ADDRESS(flag) : device_zeros(8);
  const CUdeviceptr target = device_zeros(4 * WORDS);
  CUstream held = new_stream(0), opener = new_stream(CU_STREAM_NON_BLOCKING);
  CUstream copier = route == DIRECT ? held : route == EVENT ? new_stream(1) : NULL;
  source[0] = source[WORDS - 1] = 111;
  hold(way, held, word);
  if (route == EVENT) follow(copier, held);
  CU(cuMemcpyHtoDAsync(target, source, 4 * WORDS, copier));
  EXPECT(CUDA_ERROR_NOT_READY, cuStreamQuery(copier));
  source[0] = source[WORDS - 1] = 222;
  if (flag != NULL) __atomic_store_n(flag, 1, __ATOMIC_RELEASE);
  if (flag == NULL) CU(cuStreamWriteValue32(opener, word, 1, 0));
  CU(cuCtxSynchronize());
  if (read_word(target) != 222 || read_word(target + 4 * (WORDS - 1)) != 222)
    fail(__FILE__, __LINE__, "stale bytes, for this hold and route", (int)(way * 10 + route));
}

static void check_every_hold(unsigned* source) {
  await = kernel_in("polling", "await");
  CU(cuFuncLoad(await));
  for (int way = 0; way < HOLDS; way++) {
    for (int route = 0; route < ROUTES; route++) check_upload(way, route, source);
  }
}

CASE(a_held_upload_reads_pinned_memory_in_stream_order) {
  start();
  check_every_hold(pinned_zeros(4 * WORDS));
}

CASE(a_held_upload_reads_mapped_memory_in_stream_order) {
  start();
  check_every_hold(mapped_zeros(4 * WORDS));
}

CASE(a_held_upload_reads_registered_memory_in_stream_order) {
  start();
  unsigned* own = calloc(WORDS, 4);
  CU(cuMemHostRegister(own, 4 * WORDS, 0));
  check_every_hold(own);
  CU(cuMemHostUnregister(own));
  free(own);
}

static void hold_the_other(int partner) {
  CUipcEventHandle handle;
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  CUevent event = new_event(CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING);
  CU(cuIpcGetEventHandle(&handle, event));
  tell(partner, &handle, sizeof handle);
  for (int round = 0; round < 2; round++) {
    sem_t* gate = close_gate(stream);
    CU(cuEventRecord(event, stream));
    meet(partner);
    meet(partner);
    open_gate(gate);
    meet(partner);
  }
}

static void upload_behind_the_other(int partner) {
  CUipcEventHandle handle;
  CUevent event = NULL;
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  const CUdeviceptr target = device_zeros(4 * WORDS);
  hear(partner, &handle, sizeof handle);
  CU(cuIpcOpenEventHandle(&event, handle));
  for (unsigned round = 0; round < 2; round++) {
    unsigned* source = round == 0 ? pinned_zeros(4 * WORDS) : mapped_zeros(4 * WORDS);
    meet(partner);
    CU(cuStreamWaitEvent(stream, event, 0));
    CU(cuMemcpyHtoDAsync(target, source, 4 * WORDS, stream));
    EXPECT(CUDA_ERROR_NOT_READY, cuStreamQuery(stream));
    poke(source, 5 + round);
    meet(partner);
    sleep_ms(50);
    CU(cuStreamSynchronize(stream));
    CHECK(read_word(target) == 5 + round);
    meet(partner);
  }
}

CASE(a_held_upload_waits_for_another_process) {
  in_two_processes(hold_the_other, upload_behind_the_other);
}
