/* Host memory that kernels address: mapped, registered and managed. */

#include "../graphs/graphs.h"

static void check_kernel_and_host_take_turns(unsigned* host, CUdeviceptr device, unsigned count) {
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  CUevent event = new_event(0);
  for (unsigned i = 0; i < count; i++) host[i] = i;
  launch_add(stream, device, count, 5);
  CU(cuStreamSynchronize(stream));
  for (unsigned i = 0; i < count; i++) CHECK(host[i] == i + 5);

  /* Back to zero, which is also what memory starts as. */
  host[1] = -1U;
  launch_add(stream, device, 2, 1);
  CU(cuLaunchHostFunc(stream, increment, host));
  launch_fold(stream, device, 0);
  CU(cuEventRecord(event, stream));
  CU(cuEventSynchronize(event));
  CHECK(host[0] == 7 * 31 && host[1] == 0 && host[2] == 7);

  const CUdeviceptr plain = device_zeros(8);
  host[3] = 40;
  CU(cuMemcpyAsync(plain, device + 12, 4, stream));
  launch_add(stream, plain, 1, 2);
  CU(cuMemcpyDtoHAsync(host + 4, plain, 4, stream));
  launch_fold(stream, device + 16, 1);
  CU(cuMemsetD32Async(device + 20, 9, 1, stream));
  CU(cuCtxSynchronize());
  CHECK(host[4] == 42 * 31 + 1 && host[5] == 9 && read_word(device + 16) == host[4]);
}

CASE(kernels_use_every_kind_of_host_memory) {
  enum { WORDS = 3000 };
  CUdeviceptr device = 0;
  start();
  unsigned* pinned = pinned_zeros(WORDS * 4);
  check_kernel_and_host_take_turns(pinned, (CUdeviceptr)pinned, WORDS);
  CU(cuMemHostGetDevicePointer(&device, pinned + 1, 0));
  CHECK(device == (CUdeviceptr)(pinned + 1));
  REJECTED(cuMemHostGetDevicePointer(&device, &device, 0));
  REJECTED(cuMemHostGetDevicePointer(&device, pinned, 1));
  REJECTED(cuMemHostGetDevicePointer(NULL, pinned, 0));
  CU(cuMemFreeHost(pinned));

  /* Two that share a page. */
  unsigned* own = calloc(2 * WORDS, 4);
  for (int half = 0; half < 2; half++) {
    CU(cuMemHostRegister(own + half * WORDS, WORDS * 4, CU_MEMHOSTREGISTER_DEVICEMAP));
    CU(cuMemHostGetDevicePointer(&device, own + half * WORDS, 0));
    check_kernel_and_host_take_turns(own + half * WORDS, device, WORDS);
  }
  launch_add(NULL, device, 1, 1);
  CU(cuMemHostUnregister(own));
  CU(cuMemHostUnregister(own + WORDS));
  CHECK(own[WORDS - 1] == WORDS + 4 && own[WORDS] == 7 * 31 + 1);
  free(own);

  /* The second may get the first one's address. */
  for (int round = 0; round < 2; round++) {
    CU(cuMemAllocManaged(&device, WORDS * 4, CU_MEM_ATTACH_GLOBAL));
    check_kernel_and_host_take_turns((unsigned*)device, device, WORDS);
    CU(cuMemFree(device));
  }
}

CASE(the_host_writes_beside_a_running_kernel) {
  start();
  unsigned char* bytes = (unsigned char*)mapped_zeros(8);
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  sem_t* gate = close_gate(stream);
  CU(cuMemsetD8Async((CUdeviceptr)bytes + 1, 1, 1, stream));
  launch_linger(stream, 20);
  open_gate(gate);
  sleep_ms(5);
  bytes[0] = bytes[2] = 2;
  CU(cuStreamSynchronize(stream));
  CHECK(read_word((CUdeviceptr)bytes) == 0x020102 && bytes[0] == 2 && bytes[1] == 1);
}

CASE(a_kernel_follows_a_download_into_memory_that_it_is_first_to_use) {
  start();
  const CUdeviceptr device = device_zeros(4);
  unsigned* pinned = pinned_zeros(4);
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  launch_fold(stream, device, 3);
  launch_linger(stream, 30);
  CU(cuMemcpyDtoHAsync(pinned, device, 4, stream));
  launch_fold(stream, (CUdeviceptr)pinned, 1);
  CU(cuStreamSynchronize(stream));
  CHECK(*pinned == 3 * 31 + 1);
}

CASE(mapped_and_managed_memory_end_with_their_context) {
  start();
  for (int round = 0; round < 3; round++) {
    CUdeviceptr managed = 0;
    unsigned* mapped = mapped_zeros(4);
    CU(cuMemAllocManaged(&managed, MIB, CU_MEM_ATTACH_GLOBAL));
    *mapped = *(unsigned*)managed = 1;
    CUcontext again = NULL;
    CU(cuDevicePrimaryCtxRetain(&again, 0));
    CU(cuDevicePrimaryCtxRelease(0));
    launch_fold(NULL, managed, 0);
    launch_fold(NULL, (CUdeviceptr)mapped, 1);
    CU(cuCtxSynchronize());
    CHECK(*(unsigned*)managed == 31 && *mapped == 32);
    CU(cuDevicePrimaryCtxReset(0));
    start();
  }
}

static void free_pinned(void* memory) { CU(cuMemFreeHost(memory)); }

static void unregister(void* memory) { CU(cuMemHostUnregister(memory)); }

CASE(freeing_host_memory_leaves_another_threads_capture_alone) {
  start();
  const CUdeviceptr word = device_zeros(4);
  unsigned *mapped = mapped_zeros(4), *pinned = pinned_zeros(4), *own = calloc(1, 4);
  CUdeviceptr own_on_device = 0;
  CU(cuMemHostRegister(own, 4, CU_MEMHOSTREGISTER_DEVICEMAP));
  CU(cuMemHostGetDevicePointer(&own_on_device, own, 0));
  CUstream captured = new_stream(CU_STREAM_NON_BLOCKING), busy = new_stream(CU_STREAM_NON_BLOCKING);
  launch_fold(busy, word, 0);
  launch_linger(busy, 30);
  launch_fold(busy, own_on_device, 7);
  CU(cuMemcpyDtoHAsync(pinned, word, 4, busy));

  CU(cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  launch_fold(captured, word, 3);
  join(in_thread(unregister, own));
  CHECK(*own == 7);
  join(in_thread(free_pinned, pinned));
  join(in_thread(free_pinned, mapped));
  run_graph(end_capture(captured));
  CHECK(read_word(word) == 3);
  free(own);
}

CASE(only_registered_memory_can_be_unregistered) {
  start();
  char *pinned = pinned_zeros(8), *own = calloc(1, 8);
  INVALID(cuMemHostUnregister(pinned));
  EXPECT(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, cuMemHostUnregister(own));
  CU(cuMemHostRegister(own, 8, 0));
  INVALID(cuMemHostUnregister(own + 4));
  CU(cuMemHostUnregister(own));
  CU(cuMemFreeHost(pinned));
  free(own);
}
