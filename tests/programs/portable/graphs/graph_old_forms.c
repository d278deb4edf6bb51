/* The forms that cuda.h now hides, and those for the per-thread stream, by their exported names. */

#define __CUDA_API_VERSION_INTERNAL
#include "graphs.h"

CUresult cuStreamBeginCapture_v2_ptsz(CUstream, CUstreamCaptureMode);
CUresult cuStreamEndCapture_ptsz(CUstream, CUgraph*);
CUresult cuGraphInstantiateWithParams_ptsz(CUgraphExec*, CUgraph, CUDA_GRAPH_INSTANTIATE_PARAMS*);
CUresult cuGraphLaunch_ptsz(CUgraphExec, CUstream);

static void check_old_capture(CUdeviceptr words) {
  CUstream stream = new_stream(0);
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t id = 0, again = 1;
  CUgraph graph = NULL;
  const CUgraphNode* last = NULL;
  size_t count = 0;
  CU(cuStreamBeginCapture(stream));
  CU(cuStreamGetCaptureInfo(stream, &status, &id));
  CU(cuStreamGetCaptureInfo_v2(stream, &status, &again, &graph, NULL, NULL));
  CHECK(status == CU_STREAM_CAPTURE_STATUS_ACTIVE && id == again);
  CUgraphNode fill = add_fill(graph, NULL, word_fill(words, 1, 1));
  CU(cuStreamUpdateCaptureDependencies(stream, &fill, 1, 0));
  CU(cuStreamGetCaptureInfo_v2(stream, &status, NULL, NULL, &last, &count));
  CHECK(count == 1 && last[0] == fill);
  launch_fold(stream, words, 2);
  run_graph(end_capture(stream));
  CHECK(read_word(words) == 1 * 31 + 2);
  CU(cuGraphDestroy(graph));
}

static void check_per_thread_forms(CUdeviceptr words) {
  CUgraph graph = NULL;
  CUgraphExec exec = NULL;
  CUDA_GRAPH_INSTANTIATE_PARAMS request = {.flags = CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD};
  CU(cuStreamBeginCapture_v2_ptsz(NULL, CU_STREAM_CAPTURE_MODE_GLOBAL));
  CHECK(capture_status(CU_STREAM_PER_THREAD) == CU_STREAM_CAPTURE_STATUS_ACTIVE);
  CU(cuMemsetD32Async(words, 8, 1, CU_STREAM_PER_THREAD));
  CU(cuStreamEndCapture_ptsz(NULL, &graph));
  CU(cuGraphInstantiateWithParams_ptsz(&exec, graph, &request));
  CU(cuGraphLaunch_ptsz(exec, NULL));
  CHECK(read_word(words) == 8 && request.hUploadStream == NULL);
  CU(cuGraphExecDestroy(exec));
  CU(cuGraphDestroy(graph));
}

/* A GPU has these only if its kernel module was loaded with an option. */
static void check_old_memory_operations(CUdeviceptr words) {
  int has_them = 0;
  CU(cuDeviceGetAttribute(&has_them, CU_DEVICE_ATTRIBUTE_CAN_USE_STREAM_MEM_OPS_V1, 0));
  FACT(has_them);
  if (!has_them) return;
  CUstreamBatchMemOpParams write = memory_operation(CU_STREAM_MEM_OP_WRITE_VALUE_32, words + 4, 7);
  CU(cuStreamWriteValue32(NULL, words, 5, 0));
  CU(cuStreamWaitValue32(NULL, words, 5, CU_STREAM_WAIT_VALUE_EQ));
  CU(cuStreamWriteValue64(NULL, words + 8, 6ULL << 32, 0));
  CU(cuStreamWaitValue64(NULL, words + 8, 6ULL << 32, CU_STREAM_WAIT_VALUE_EQ));
  CU(cuStreamBatchMemOp(NULL, 1, &write, 0));
  CHECK(read_word(words) == 5 && read_word(words + 4) == 7 && read_word(words + 12) == 6);
}

CASE(graph_calls_keep_their_older_forms) {
  start();
  CUdeviceptr words = device_zeros(16);
  unsigned value = 1;
  CUgraph graph = new_graph();
  CUgraphNode first = NULL, second = NULL, from = NULL, to = NULL;
  CUDA_KERNEL_NODE_PARAMS_v1 launch = {
      kernel("fold"), 1, 1, 1, 1, 1, 1, 0, (void*[]){&words, &value}, NULL};
  struct {
    CUDA_KERNEL_NODE_PARAMS_v1 launch;
    size_t guard;
  } seen = {.guard = 77};
  CUgraphNodeParams empty = {.type = CU_GRAPH_NODE_TYPE_EMPTY};
  CU(cuGraphAddKernelNode(&first, graph, NULL, 0, &launch));
  CU(cuGraphAddNode(&second, graph, &first, 1, &empty));
  value = 2;
  CU(cuGraphKernelNodeSetParams(first, &launch));
  CU(cuGraphKernelNodeGetParams(first, &seen.launch));
  CHECK(seen.launch.func == launch.func && *(unsigned*)seen.launch.kernelParams[1] == 2);
  CHECK(seen.guard == 77);

  size_t count = 1;
  CU(cuGraphGetEdges(graph, &from, &to, &count));
  CHECK(from == first && to == second && count == 1);
  CU(cuGraphNodeGetDependencies(second, &to, &count));
  CU(cuGraphNodeGetDependentNodes(first, &from, &count));
  CHECK(from == second && to == first);

  CUgraphExec exec = NULL, other = NULL;
  char log[8] = "unset";
  CU(cuGraphAddDependencies(graph, &second, &first, 1));
  from = (CUgraphNode)log;
  REJECTED(cuGraphInstantiate_v2(&exec, graph, &from, log, sizeof log));
  OBSERVE(strncmp(log, "unset", sizeof log) == 0);
  OBSERVE(strnlen(log, sizeof log) == 0);
  OBSERVE(from == NULL);
  OBSERVE(from == (CUgraphNode)log);
  CU(cuGraphRemoveDependencies(graph, &second, &first, 1));
  CU(cuGraphInstantiate_v2(&exec, graph, NULL, NULL, 0));
  CU(cuGraphInstantiate(&other, graph, &from, log, sizeof log));
  value = 3;
  CU(cuGraphExecKernelNodeSetParams(exec, first, &launch));
  CU(cuGraphLaunch(other, NULL));
  CU(cuGraphLaunch(exec, NULL));
  CUgraphExecUpdateResult result = CU_GRAPH_EXEC_UPDATE_ERROR;
  CU(cuGraphExecUpdate(exec, graph, &from, &result));
  CU(cuGraphLaunch(exec, NULL));
  CHECK(result == CU_GRAPH_EXEC_UPDATE_SUCCESS && read_word(words) == (2 * 31 + 3) * 31 + 2);
  add_empty(graph, NULL);
  from = (CUgraphNode)log;
  EXPECT(CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE, cuGraphExecUpdate(exec, graph, &from, &result));
  CHECK(result == CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED);
  OBSERVE(from == NULL);
  OBSERVE(from == (CUgraphNode)log);
  CU(cuGraphExecDestroy(exec));
  CU(cuGraphExecDestroy(other));
  CU(cuGraphDestroy(graph));

  check_old_capture(words);
  check_per_thread_forms(words);
  check_old_memory_operations(words);
}
