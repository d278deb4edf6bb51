/* What only a program under rgpu can meet. tests/e2e brings the trouble about, and reads stderr. */

#include <poll.h>
#include <sys/wait.h>

#include "../harness.h"

static void count_callback(CUstream stream, CUresult status, void* done) {
  (void)stream;
  CHECK(status == CUDA_ERROR_DEVICE_UNAVAILABLE);
  sem_post(done);
}

static void wait_in_vain(void* stream) {
  EXPECT(CUDA_ERROR_DEVICE_UNAVAILABLE, cuStreamSynchronize(stream));
}

CASE(loses_the_server) {
  int count = 0;
  sem_t called;
  sem_init(&called, 0, 0);
  start();
  const CUdeviceptr device = device_zeros(64 * MIB);
  char* host = pinned_zeros(64 * MIB);
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  launch_linger(stream, 60000);
  CU(cuStreamAddCallback(stream, count_callback, &called, 0));
  const pthread_t waiters[] = {in_thread(wait_in_vain, stream), in_thread(wait_in_vain, stream)};
  pause_for_test();

  EXPECT(CUDA_ERROR_DEVICE_UNAVAILABLE, cuMemcpyHtoD(device, host, 64 * MIB));
  join(waiters[0]);
  join(waiters[1]);
  CHECK(sem_wait(&called) == 0);
  EXPECT(CUDA_ERROR_DEVICE_UNAVAILABLE, cuMemsetD8(device, 0, 4));
  EXPECT(CUDA_ERROR_DEVICE_UNAVAILABLE, cuMemFree(0));
  EXPECT(CUDA_ERROR_DEVICE_UNAVAILABLE, cuInit(0));

  /* What a destructor asks before it makes a call that may fail. */
  CUcontext current = NULL;
  CUdevice ordinal = -1;
  unsigned flags = 0;
  int active = 0;
  CU(cuDeviceGetCount(&count));
  CU(cuDevicePrimaryCtxGetState(0, &flags, &active));
  CU(cuCtxSetCurrent(context));
  CU(cuCtxGetCurrent(&current));
  CU(cuCtxGetDevice(&ordinal));
  CHECK(count == 1 && active == 1 && current == context && ordinal == 0);
  CUevent event = new_event(0);
  CU(cuEventRecord(event, stream));
  EXPECT(CUDA_ERROR_DEVICE_UNAVAILABLE, cuEventQuery(event));
  CU(cuEventDestroy(event));
}

CASE(cannot_initialise) {
  int count = 0;
  pause_for_test();
  EXPECT(number, cuInit(0));
  EXPECT(number, cuInit(0));
  EXPECT(CUDA_ERROR_NOT_INITIALIZED, cuDeviceGetCount(&count));
}

/* Holds memory and a kernel of NUMBER ms. The idle child must not keep the worker alive. */
/* The first waits are long enough to sleep in, which shows the link that its wake-ups work. */
CASE(waits_after_a_wake_up) {
  start();
  for (int left = 3; left >= 0; left--) {
    launch_linger(NULL, left != 0 ? 150 : number);
    CU(cuCtxSynchronize());
  }
}

CASE(holds_the_device) {
  start();
  const CUdeviceptr device = device_zeros(64 * MIB);
  launch_linger(NULL, number);
  launch_add(NULL, device, 1, 8);
  if (fork() == 0) {
    close(STDOUT_FILENO);
    close(STDERR_FILENO);
    poll(&(struct pollfd){STDIN_FILENO, 0, 0}, 1, 60000); /* until the test closes it */
    _exit(0);
  }
  pause_for_test();
  CHECK(read_word(device) == 8);
}

CASE(prints_free_memory) {
  size_t available = 0, total = 0;
  unsigned flags = 0;
  int active = 0, count = 0;
  CU(cuInit(0));
  CU(cuDeviceGetCount(&count));
  CU(cuDevicePrimaryCtxGetState(0, &flags, &active));
  start();
  CU(cuMemGetInfo(&available, &total));
  printf("%d devices, %d active, %zu of %zu free\n", count, active, available, total);
  device_zeros(MIB);
}

CASE(uses_two_devices) {
  CUcontext second = NULL;
  CUdevice device = 0;
  unsigned word = 0;
  start();
  const CUdeviceptr on_first = device_zeros(4);
  CUstream first_stream = new_stream(0);
  launch_add(first_stream, on_first, 1, 3);
  CU(cuDevicePrimaryCtxRetain(&second, 1));
  CU(cuCtxSetCurrent(second));
  const CUdeviceptr on_second = device_zeros(4);
  CU(cuCtxGetDevice(&device));
  CHECK(device == 1);
  CU(cuPointerGetAttribute(&device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, on_second));
  CHECK(device == 1);
  CU(cuMemcpyDtoHAsync(&word, on_first, 4, first_stream));
  CHECK(word == 3 && read_word(on_second) == 0);
  EXPECT(CUDA_ERROR_INVALID_HANDLE, cuEventRecord(new_event(0), first_stream));
}

CASE(calls_what_is_not_served) {
  CUexternalMemory memory = NULL;
  start();
  for (int round = 0; round < 3; round++) {
    EXPECT(CUDA_ERROR_NOT_SUPPORTED, cuImportExternalMemory(&memory, NULL));
    EXPECT(CUDA_ERROR_NOT_SUPPORTED, cuGraphicsUnregisterResource(NULL));
  }
  CHECK(memory == NULL && read_word(device_zeros(4)) == 0);
}

/* Its address is in no launch and no other call, so the client has no reason to map it. */
CASE(points_a_kernel_at_pinned_memory) {
  start();
  CUdeviceptr hidden = (CUdeviceptr)pinned_zeros(4), holder = device_zeros(8);
  CU(cuMemcpyHtoD(holder, &hidden, 8));
  CU(cuLaunchKernel(kernel_in("indirect", "follow"), 1, 1, 1, 1, 1, 1, 0, NULL, (void*[]){&holder},
                    NULL));
  EXPECT(CUDA_ERROR_ILLEGAL_ADDRESS, cuCtxSynchronize());
}

/* For old_driver.c, which knows no parameter layouts and no stream memory operations. */
CASE(meets_an_old_driver) {
  CUdeviceptr device = 0;
  unsigned words[4] = {1, 2, 3, 4};
  size_t size = sizeof words;
  void* parameters[] = {&device, words, words};
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, words, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   CU_LAUNCH_PARAM_END};
  CU(cuInit(0));
  CU(cuDevicePrimaryCtxRetain(&context, 0));
  CU(cuCtxSetCurrent(context));
  EXPECT(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, cuModuleLoadData(&module, "// new\n.version 9.0\n"));
  CU(cuModuleLoadData(&module, ".version 8.0\n"));
  CU(cuMemAlloc(&device, size));
  CU(cuMemcpyHtoD(device, words, size));
  CHECK(read_word(device + 12) == 4);
  CU(cuLaunchKernel(kernel("add"), 1, 1, 1, 1, 1, 1, 0, NULL, NULL, extra));
  EXPECT(CUDA_ERROR_NOT_SUPPORTED,
         cuLaunchKernel(kernel("add"), 1, 1, 1, 1, 1, 1, 0, NULL, parameters, NULL));
  EXPECT(CUDA_ERROR_NOT_SUPPORTED, cuCtxGetLimit(&size, CU_LIMIT_STACK_SIZE));
}

/* NVIDIA's driver refuses this; rgpu gives the child a worker of its own. */
CASE(initialises_again_in_a_child) {
  int status = 0;
  start();
  const CUdeviceptr device = device_zeros(4);
  CUstream inherited = new_stream(0);
  launch_add(inherited, device, 1, 1);
  const pid_t child = fork();
  if (child == 0) {
    start();
    const CUdeviceptr own = device_zeros(4);
    launch_add(new_stream(0), own, 1, 50);
    EXPECT(CUDA_ERROR_INVALID_HANDLE, cuStreamSynchronize(inherited));
    CHECK(read_word(own) == 50);
    fflush(stdout);
    _exit(0);
  }
  CHECK(waitpid(child, &status, 0) == child && status == 0 && read_word(device) == 1);
}

/* Uploads NUMBER times 16 MiB behind a kernel, and downloads as much, without a wait between. */
CASE(outruns_the_device) {
  const size_t size = 16 * MIB;
  start();
  const CUdeviceptr device = device_zeros(size);
  char *source = pinned_zeros(size), *back = pinned_zeros(size);
  fill(source, size, 5);
  launch_linger(NULL, 1500);
  for (long i = 0; i < number; i++) CU(cuMemcpyHtoDAsync(device, source, size, NULL));
  for (long i = 0; i < number; i++) CU(cuMemcpyDtoHAsync(back, device, size, NULL));
  CU(cuStreamSynchronize(NULL));
  CHECK(memcmp(source, back, size) == 0);
  pause_for_test();
}

CASE(fails_an_assertion) {
  start();
  CU(cuLaunchKernel(kernel_in("probe", "insist"), 1, 1, 1, 1, 1, 1, 0, NULL,
                    (void*[]){&(unsigned){1}}, NULL));
  EXPECT(CUDA_ERROR_ASSERT, cuCtxSynchronize());
  fputs("after the wait\n", stderr);
}
