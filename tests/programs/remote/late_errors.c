/* Calls that fail on mapped memory, or under a share. The other late errors are in tests/wire. */

#include "../doomed.h"
#include "../harness.h"

/* The launch names pinned memory, for which the client makes a call of its own. The driver
 * fails the calls of doomed.h. */
CASE(a_late_error_outlasts_a_call_that_the_program_did_not_make) {
  start();
  const CUdeviceptr word = device_zeros(4);
  void* pinned = pinned_zeros(4);
  launch_fold(NULL, word, 1);
  CU(cuMemsetD32Async(word, DOOMED_VALUE, 1, NULL));
  cuLaunchKernel(kernel("fold"), 1, 1, 1, 1, 1, 1, 0, NULL, (void*[]){&pinned, &(unsigned){1}},
                 NULL);
  EXPECT(CUDA_ERROR_LAUNCH_FAILED, cuCtxSynchronize());
  CHECK(*(unsigned*)pinned == 0);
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
