/* Streams, events and host functions, and when a copy touches host memory. */

#include "../harness.h"

CASE(stream_facts) {
  int least = 0, greatest = 0, priority = 0;
  unsigned flags = 9;
  unsigned long long id = 0, other_id = 0;
  CUstream stream = NULL;
  CUcontext owner = NULL;
  CUgreenCtx green = (CUgreenCtx)&green;
  CUdevice device = -1;
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_ACTIVE;
  start();
  CU(cuCtxGetStreamPriorityRange(&least, &greatest));
  CU(cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, greatest - 100));
  CU(cuStreamGetPriority(stream, &priority));
  CU(cuStreamGetFlags(stream, &flags));
  CHECK(priority == greatest && flags == CU_STREAM_NON_BLOCKING);
  CU(cuStreamGetId(stream, &id));
  CU(cuStreamGetId(NULL, &other_id));
  CU(cuStreamGetCtx(stream, &owner));
  CHECK(id != other_id && owner == context);
  CU(cuStreamGetCtx_v2(NULL, &owner, &green));
  CU(cuStreamGetDevice(stream, &device));
  CU(cuStreamIsCapturing(stream, &capture));
  CHECK(owner == context && green == NULL && device == 0 &&
        capture == CU_STREAM_CAPTURE_STATUS_NONE);

  /* The new stream may have the old one's handle, but not its flags. */
  CU(cuStreamDestroy(stream));
  CU(cuStreamGetFlags(new_stream(CU_STREAM_DEFAULT), &flags));
  CHECK(flags == CU_STREAM_DEFAULT);
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuStreamCreate(&stream, 0x40));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuStreamCreate(NULL, 0));
  REJECTED(cuStreamDestroy(NULL));
}

CASE(events) {
  float milliseconds = 0;
  CUevent event = NULL;
  start();
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING), other = new_stream(CU_STREAM_NON_BLOCKING);
  CUevent before = new_event(0), after = new_event(0), untimed = new_event(CU_EVENT_DISABLE_TIMING);
  CU(cuEventQuery(before));
  EXPECT(CUDA_ERROR_INVALID_HANDLE, cuEventElapsedTime(&milliseconds, before, after));

  /* The second round records events that were done, which must be pending again. */
  for (int round = 0; round < 2; round++) {
    CU(cuEventRecord(before, stream));
    sem_t* gate = close_gate(stream);
    launch_linger(stream, 30);
    CU(cuEventRecordWithFlags(after, stream, CU_EVENT_RECORD_DEFAULT));
    CU(cuEventRecord(untimed, stream));
    CU(cuEventSynchronize(before));
    CU(cuStreamSynchronize(other));
    EXPECT(CUDA_ERROR_NOT_READY, cuEventQuery(after));
    EXPECT(CUDA_ERROR_NOT_READY, cuStreamQuery(stream));
    EXPECT(CUDA_ERROR_NOT_READY, cuEventElapsedTime(&milliseconds, before, after));
    open_gate(gate);
    CU(cuEventSynchronize(untimed));
    CU(cuEventQuery(after));
    CU(cuEventElapsedTime(&milliseconds, before, after));
    CHECK(milliseconds >= 29);
  }
  EXPECT(CUDA_ERROR_INVALID_HANDLE, cuEventElapsedTime(&milliseconds, before, untimed));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuEventCreate(&event, 0x100));
  REJECTED(cuStreamWaitEvent(stream, before, 0x100));
  REJECTED(cuEventRecordWithFlags(before, stream, 0x100));
  CU(cuEventDestroy(before));
}

struct log {
  int entries[8];
  int count;
  CUstream stream;
};

static void log_function(void* own) {
  struct log* log = own;
  log->entries[log->count++] = 1;
}

static void log_callback(CUstream stream, CUresult status, void* own) {
  struct log* log = own;
  CHECK(stream == log->stream && status == CUDA_SUCCESS);
  log->entries[log->count++] = 2;
}

CASE(host_functions_run_in_order) {
  start();
  struct log log = {.stream = new_stream(0)};
  launch_linger(log.stream, 20);
  CU(cuLaunchHostFunc(log.stream, log_function, &log));
  CU(cuStreamAddCallback(log.stream, log_callback, &log, 0));
  CU(cuLaunchHostFunc(log.stream, log_function, &log));
  CU(cuStreamSynchronize(log.stream));
  CHECK(log.count == 3 && log.entries[0] == 1 && log.entries[1] == 2 && log.entries[2] == 1);
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuStreamAddCallback(log.stream, log_callback, &log, 1));
}

static void post(void* semaphore) { sem_post(semaphore); }

/* No call follows the launch, so nothing but time sends it on its way. */
CASE(work_proceeds_while_the_program_makes_no_call) {
  sem_t done;
  sem_init(&done, 0, 0);
  start();
  const CUdeviceptr device = device_zeros(8 * MIB);
  unsigned* pinned = pinned_zeros(8 * MIB);
  for (unsigned round = 1; round <= 3; round++) {
    launch_add(NULL, device + 8 * MIB - 4, 1, 1);
    CU(cuMemcpyDtoHAsync(pinned, device, 8 * MIB, NULL));
    CU(cuLaunchHostFunc(NULL, post, &done));
    CHECK(sem_wait(&done) == 0 && pinned[2 * MIB - 1] == round);
    sleep_ms(5);
  }
}

static void increment(void* word) { ++*(unsigned*)word; }

CASE(copies_and_host_functions_take_turns) {
  start();
  const CUdeviceptr device = device_zeros(4);
  unsigned* pinned = pinned_zeros(4);
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  for (int round = 0; round < 50; round++) {
    CU(cuLaunchHostFunc(stream, increment, pinned));
    CU(cuMemcpyHtoDAsync(device, pinned, 4, stream));
    launch_add(stream, device, 1, 100);
    CU(cuMemcpyDtoHAsync(pinned, device, 4, stream));
  }
  CU(cuStreamSynchronize(stream));
  CHECK(*pinned == 50 * 101);
}

CASE(an_upload_follows_the_download_of_its_source) {
  const size_t size = 35 * MIB + 5;
  start();
  const CUdeviceptr first = device_zeros(size), second = device_zeros(size);
  char *pattern = pinned_zeros(size), *through = pinned_zeros(size);
  CUstream stream = new_stream(0);
  fill(pattern, size, 3);
  CU(cuMemcpyHtoD(first, pattern, size));
  launch_linger(stream, 50);
  CU(cuMemcpyDtoHAsync(through, first, size, stream));
  CU(cuMemcpyHtoDAsync(second, through, size, stream));
  CU(cuStreamSynchronize(stream));
  memset(through, 0, size);
  CU(cuMemcpyDtoH(through, second, size));
  CHECK(memcmp(through, pattern, size) == 0);
}

/* The source is written after the upload was called, but before its stream can get to it. */
static void check_upload_is_late(CUstream stream, sem_t* gate, CUdeviceptr device,
                                 unsigned* pinned) {
  CU(cuMemcpyHtoDAsync(device, pinned, 4, stream));
  const unsigned value = ++*pinned;
  open_gate(gate);
  CU(cuCtxSynchronize());
  CHECK(read_word(device) == value);
}

CASE(an_upload_follows_a_host_function_in_another_stream) {
  start();
  const CUdeviceptr device = device_zeros(4);
  unsigned* pinned = pinned_zeros(4);
  CUstream first = new_stream(0), second = new_stream(0),
           apart = new_stream(CU_STREAM_NON_BLOCKING);
  CUevent event = new_event(0);

  sem_t* gate = close_gate(first);
  CU(cuEventRecord(event, first));
  CU(cuStreamWaitEvent(apart, event, 0));
  check_upload_is_late(apart, gate, device, pinned);

  check_upload_is_late(first, close_gate(NULL), device, pinned);
  check_upload_is_late(NULL, close_gate(first), device, pinned);

  gate = close_gate(first);
  launch_linger(NULL, 0);
  check_upload_is_late(second, gate, device, pinned);
}

static void slow_increment(void* word) {
  sleep_ms(30);
  increment(word);
}

CASE(a_blocking_upload_follows_a_host_function) {
  start();
  const CUdeviceptr device = device_zeros(4);
  unsigned* pinned = pinned_zeros(4);
  CU(cuLaunchHostFunc(NULL, slow_increment, pinned));
  CU(cuMemcpyHtoD(device, pinned, 4));
  CHECK(read_word(device) == 1);
}

CASE(a_held_stream_holds_no_other) {
  start();
  const CUdeviceptr device = device_zeros(8);
  unsigned* pinned = pinned_zeros(12);
  CUstream held = new_stream(0), free_to_go = new_stream(0);
  launch_add(NULL, device, 2, 4);
  pinned[1] = 6;
  sem_t* gate = close_gate(held);
  CU(cuMemcpyDtoHAsync(&pinned[0], device, 4, held));
  CU(cuMemcpyHtoDAsync(device + 4, &pinned[1], 4, free_to_go));
  CU(cuMemcpyDtoHAsync(&pinned[2], device + 4, 4, free_to_go));
  CU(cuStreamSynchronize(free_to_go));
  CHECK(pinned[0] == 0 && pinned[2] == 6);
  open_gate(gate);
  CU(cuStreamSynchronize(held));
  CHECK(pinned[0] == 4);
}

CASE(a_download_is_there_at_each_kind_of_wait) {
  start();
  const CUdeviceptr device = device_zeros(4);
  unsigned* pinned = pinned_zeros(4);
  CUstream stream = new_stream(0);
  CUevent event = new_event(0);
  for (unsigned kind = 0; kind < 6; kind++) {
    const CUdeviceptr spare = device_zeros(4);
    launch_linger(stream, 10);
    launch_add(stream, device, 1, 1);
    CU(cuMemcpyDtoHAsync(pinned, device, 4, stream));
    CU(cuEventRecord(event, stream));
    if (kind == 0) CU(cuEventSynchronize(event));
    if (kind == 1) CU(cuCtxSynchronize());
    while (kind == 2 && cuEventQuery(event) == CUDA_ERROR_NOT_READY) continue;
    while (kind == 3 && cuStreamQuery(stream) == CUDA_ERROR_NOT_READY) continue;
    if (kind == 4) read_word(spare);
    if (kind == 5) CU(cuMemFree(spare));
    CHECK(*pinned == kind + 1);
  }
}

CASE(a_source_may_go_once_the_call_allows_it) {
  const size_t sizes[] = {4, 2 * MIB};
  start();
  const CUdeviceptr device = device_zeros(2 * MIB);
  CUstream stream = new_stream(0);
  for (size_t i = 0; i < COUNT(sizes); i++) {
    char* pageable = malloc(sizes[i]);
    CHECK(pageable != NULL);
    launch_linger(stream, 20);
    CU(cuMemcpyHtoDAsync(device, memset(pageable, 1, sizes[i]), sizes[i], stream));
    free(memset(pageable, 9, sizes[i]));
    CHECK(read_word(device + sizes[i] - 4) == 0x01010101);

    unsigned* pinned = pinned_zeros(sizes[i]);
    CU(cuLaunchHostFunc(stream, slow_increment, pinned));
    CU(cuMemcpyHtoDAsync(device, pinned, sizes[i], stream));
    CU(cuMemcpyDtoHAsync(pinned, device, sizes[i], stream));
    CU(cuMemFreeHost(pinned));
    CHECK(read_word(device) == 1);
  }
}
