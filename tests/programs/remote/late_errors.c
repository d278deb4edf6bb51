/* Deferred calls that fail, on a driver that fails those of doomed.h. */

#include "../doomed.h"
#include "../harness.h"

#define STUCK(call) EXPECT(CUDA_ERROR_LAUNCH_FAILED, call)

static void fail_late(CUdeviceptr word, CUstream stream) {
  CU(cuMemsetD32Async(word, DOOMED_VALUE, 1, stream));
}

static void allocate_then_wait(void* stream) {
  CU(cuMemAlloc(&(CUdeviceptr){0}, 4));
  STUCK(cuStreamSynchronize(stream));
}

CASE(a_late_error_sticks_on_every_thread_until_a_reset) {
  unsigned seen = 0;
  start();
  CUdeviceptr word = device_zeros(4);
  CUstream stream = new_stream(0);
  CUevent done = new_event(0);
  CU(cuEventRecord(done, stream));
  CU(cuEventSynchronize(done));
  fail_late(word, stream);
  join(in_thread(allocate_then_wait, stream));
  STUCK(cuStreamSynchronize(stream));
  STUCK(cuStreamQuery(NULL));
  STUCK(cuEventQuery(done));
  STUCK(cuMemcpyDtoH(&seen, word, 4));
  STUCK(cuMemFree(0));
  STUCK(cuCtxSynchronize());
  CU(cuEventDestroy(done));

  CU(cuDevicePrimaryCtxReset(0));
  start();
  word = device_zeros(4);
  launch_fold(NULL, word, 5);
  CHECK(read_word(word) == 5);
}

/* The launch names pinned memory, for which the client makes a call of its own. */
CASE(a_late_error_outlasts_a_call_that_the_program_did_not_make) {
  start();
  const CUdeviceptr word = device_zeros(4);
  void* pinned = pinned_zeros(4);
  launch_fold(NULL, word, 1);
  fail_late(word, NULL);
  cuLaunchKernel(kernel("fold"), 1, 1, 1, 1, 1, 1, 0, NULL, (void*[]){&pinned, &(unsigned){1}},
                 NULL);
  STUCK(cuCtxSynchronize());
  CHECK(*(unsigned*)pinned == 0);
}

CASE(a_late_error_belongs_to_its_context) {
  CUcontext other = NULL;
  unsigned seen = 0;
  start();
  const CUdeviceptr word = device_zeros(4);
  CUstream stream = new_stream(0);
  fail_late(word, stream);
  CU(cuCtxCreate(&other, NULL, 0, 0));
  CHECK(read_word(device_zeros(4)) == 0);
  STUCK(cuStreamSynchronize(stream));
  STUCK(cuMemcpyDtoH(&seen, word, 4));
  CU(cuCtxSynchronize());
  CU(cuCtxDestroy(other));
  STUCK(cuCtxSynchronize());
}

static void count_call(void* calls) { ++*(int*)calls; }

static void expect_failure(CUstream stream, CUresult status, void* done) {
  (void)stream;
  STUCK(status);
  sem_post(done);
}

/* The test keeps the commands in one batch, so the client hears of the failure after the last. */
CASE(a_late_error_stops_later_host_functions) {
  int earlier = 0, later = 0;
  sem_t done;
  sem_init(&done, 0, 0);
  start();
  const CUdeviceptr word = device_zeros(4);
  CU(cuLaunchHostFunc(NULL, count_call, &earlier));
  fail_late(word, NULL);
  CU(cuLaunchHostFunc(NULL, count_call, &later));
  CU(cuStreamAddCallback(NULL, expect_failure, &done, 0));
  STUCK(cuCtxSynchronize());
  CHECK(sem_wait(&done) == 0 && earlier == 1 && later == 0);
  STUCK(cuLaunchHostFunc(NULL, count_call, &later));
}

CASE(a_late_error_ends_a_wait_for_what_the_call_was_to_do) {
  start();
  CUstream held = new_stream(CU_STREAM_NON_BLOCKING), opener = new_stream(CU_STREAM_NON_BLOCKING);
  const CUdeviceptr word = device_zeros(4);
  CU(cuStreamWaitValue32(held, word, DOOMED_VALUE, CU_STREAM_WAIT_VALUE_EQ));
  fail_late(word, opener);
  STUCK(cuStreamSynchronize(held));
}

/* A kernel's fault in one context, while another ends. */
CASE(a_fault_outlasts_another_context) {
  CUcontext other = NULL;
  start();
  const CUdeviceptr word = device_zeros(4);
  CU(cuCtxCreate(&other, NULL, 0, 0));
  CU(cuCtxSetCurrent(context));
  launch_fold(NULL, word, 1);
  launch_fold(NULL, 8, 1);
  EXPECT(CUDA_ERROR_ILLEGAL_ADDRESS, cuCtxSynchronize());
  CU(cuCtxDestroy(other));
  EXPECT(CUDA_ERROR_ILLEGAL_ADDRESS, cuMemsetD32Async(word, 0, 1, NULL));
}

/* For a share of 64 MiB. A program can handle this failure, so it comes from the call itself. */
CASE(a_graphs_upload_runs_out_of_memory) {
  CUdeviceptr memory = 0;
  CUgraph graph = NULL;
  CUgraphExec exec = NULL;
  start();
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  CU(cuMemAllocAsync(&memory, 32 * MIB, stream));
  CU(cuMemFreeAsync(memory, stream));
  CU(cuStreamEndCapture(stream, &graph));
  CU(cuGraphInstantiate(&exec, graph, 0));
  CU(cuGraphUpload(exec, stream));
  CU(cuStreamSynchronize(stream));
  CU(cuDeviceGraphMemTrim(0));
  CU(cuMemAlloc(&memory, 48 * MIB));
  EXPECT(CUDA_ERROR_OUT_OF_MEMORY, cuGraphUpload(exec, stream));
  CU(cuMemFree(memory));
  CU(cuGraphUpload(exec, stream));
  CU(cuStreamSynchronize(stream));
}
