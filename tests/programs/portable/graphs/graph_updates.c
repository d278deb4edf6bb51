/* Changes to executable graphs. They apply to later launches only, and leave the graph alone. */

#include "graphs.h"

/* Uploads `*in`, folds in `value`, downloads to `*out` and adds one there; beside that, a fill. */
struct pipeline {
  CUgraph graph;
  CUgraphNode upload, fold, download, call, fill;
};

static CUdeviceptr words;

static struct pipeline pipeline(unsigned* in, unsigned value, unsigned* out) {
  struct pipeline p = {.graph = new_graph()};
  p.upload = add_copy(p.graph, NULL, linear_copy(DEVICE, words, HOST, ADDRESS(in), 4));
  p.fold = add_fold(p.graph, p.upload, words, value);
  p.download = add_copy(p.graph, p.fold, linear_copy(HOST, ADDRESS(out), DEVICE, words, 4));
  p.call = add_host(p.graph, p.download, increment, out);
  p.fill = add_fill(p.graph, NULL, word_fill(words + 4, value, 1));
  return p;
}

static void check_enabling(CUgraphExec exec, struct pipeline p, unsigned* host) {
  unsigned enabled = 9;
  CU(cuGraphNodeGetEnabled(exec, p.download, &enabled));
  CHECK(enabled == 1);
  CU(cuGraphNodeSetEnabled(exec, p.download, 0));
  CU(cuGraphNodeSetEnabled(exec, p.fold, 0));
  CU(cuGraphNodeSetEnabled(exec, p.fill, 0));
  CU(cuGraphNodeGetEnabled(exec, p.download, &enabled));
  CU(cuMemsetD32(words, 0, 2));
  host[1] = 50;
  launch_and_wait(exec, NULL);
  CHECK(enabled == 0 && host[1] == 51 && read_word(words) == host[0] && read_word(words + 4) == 0);
  CU(cuGraphNodeSetEnabled(exec, p.download, 1));
  CU(cuGraphNodeSetEnabled(exec, p.fold, 1));
  CU(cuGraphNodeSetEnabled(exec, p.upload, 0));
  CU(cuMemsetD32(words, 10, 1));
  launch_and_wait(exec, NULL);
  CHECK(host[1] == 10 * 31 + 2 + 1);
  CU(cuGraphNodeSetEnabled(exec, p.upload, 1));
  CU(cuGraphNodeSetEnabled(exec, p.fill, 1));
  INVALID(cuGraphNodeSetEnabled(exec, p.call, 0));
  INVALID(cuGraphNodeGetEnabled(exec, p.fold, NULL));
  INVALID(cuGraphNodeSetEnabled(NULL, p.fold, 0));
}

CASE(graph_nodes_change_in_an_executable) {
  start();
  words = device_zeros(64);
  unsigned *host = pinned_zeros(64), value = 7;
  host[0] = 1;
  host[2] = 3;
  const struct pipeline p = pipeline(&host[0], 2, &host[1]);
  CUgraphExec exec = instantiate(p.graph), untouched = instantiate(p.graph);
  check_enabling(exec, p, host);

  CUstream stream = new_stream(0);
  sem_t* gate = close_gate(stream);
  CU(cuGraphLaunch(exec, stream));
  CUDA_MEMCPY3D copy = linear_copy(DEVICE, words, HOST, ADDRESS(&host[2]), 4);
  CU(cuGraphExecMemcpyNodeSetParams(exec, p.upload, &copy, context));
  copy = linear_copy(HOST, ADDRESS(&host[3]), DEVICE, words, 4);
  CU(cuGraphExecMemcpyNodeSetParams(exec, p.download, &copy, context));
  CUDA_KERNEL_NODE_PARAMS launch =
      one_thread_of(kernel("add"), (void*[]){&words, &(unsigned){1}, &value});
  CU(cuGraphExecKernelNodeSetParams(exec, p.fold, &launch));
  CU(cuGraphExecHostNodeSetParams(exec, p.call, &(CUDA_HOST_NODE_PARAMS){increment, &host[4]}));
  CUDA_MEMSET_NODE_PARAMS fill = word_fill(words + 8, 9, 1);
  CU(cuGraphExecMemsetNodeSetParams(exec, p.fill, &fill, context));
  open_gate(gate);
  launch_and_wait(exec, stream);
  CHECK(host[1] == 1 * 31 + 2 + 1 && host[3] == 3 + 7 && host[4] == 1);
  CHECK(read_word(words + 4) == 2 && read_word(words + 8) == 9);
  CU(cuGraphMemcpyNodeGetParams(p.download, &copy));
  host[0] = 2;
  launch_and_wait(untouched, stream);
  CHECK(copy.dstHost == &host[1] && host[1] == 2 * 31 + 2 + 1 && host[4] == 1);

  INVALID(cuGraphExecKernelNodeSetParams(exec, p.fill, &launch));
  INVALID(cuGraphExecKernelNodeSetParams(exec, add_fold(p.graph, NULL, words, 1), &launch));
  INVALID(cuGraphExecHostNodeSetParams(exec, p.call, NULL));
  copy = linear_copy(DEVICE, words + 8, DEVICE, words, 4);
  INVALID(cuGraphExecMemcpyNodeSetParams(exec, p.download, &copy, context));
  copy = linear_copy(HOST, ADDRESS(host), DEVICE, words, 0);
  INVALID(cuGraphExecMemcpyNodeSetParams(exec, p.download, &copy, context));
  copy.WidthInBytes = copy.Height = copy.srcHeight = copy.dstHeight = 2;
  copy.srcPitch = copy.dstPitch = 8;
  INVALID(cuGraphExecMemcpyNodeSetParams(exec, p.download, &copy, context));
  fill.height = 2;
  fill.pitch = 16;
  INVALID(cuGraphExecMemsetNodeSetParams(exec, p.fill, &fill, context));
  host[2] = 4;
  launch_and_wait(exec, stream);
  CHECK(host[3] == 4 + 7 && host[4] == 2);
  CU(cuGraphExecDestroy(exec));
  CU(cuGraphExecDestroy(untouched));
  CU(cuGraphDestroy(p.graph));
}

/* Destroys the graph. */
static void check_refusal(CUgraphExec exec, CUgraph graph, CUgraphExecUpdateResult result,
                          CUgraphNode node) {
  CUgraphExecUpdateResultInfo info = {0};
  EXPECT(CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE, cuGraphExecUpdate(exec, graph, &info));
  CHECK(info.result == result && info.errorNode == node);
  CU(cuGraphDestroy(graph));
}

static void check_child_update(unsigned* host) {
  const struct pipeline first = pipeline(&host[0], 2, &host[5]);
  const struct pipeline second = pipeline(&host[2], 3, &host[6]);
  CUgraph outer = new_graph();
  CUgraphNode child = NULL;
  CU(cuGraphAddChildGraphNode(&child, outer, NULL, 0, first.graph));
  CUgraphExec exec = instantiate(outer);
  CU(cuGraphExecChildGraphNodeSetParams(exec, child, second.graph));
  add_empty(first.graph, NULL);
  REJECTED(cuGraphExecChildGraphNodeSetParams(exec, child, first.graph));
  INVALID(cuGraphExecChildGraphNodeSetParams(exec, child, NULL));
  CU(cuGraphDestroy(first.graph));
  CU(cuGraphDestroy(second.graph));
  launch_and_wait(exec, NULL);
  CHECK(host[5] == 0 && host[6] == host[2] * 31 + 3 + 1);
  CU(cuGraphExecDestroy(exec));
  CU(cuGraphDestroy(outer));
}

CASE(graph_executables_take_a_like_graph) {
  start();
  words = device_zeros(64);
  unsigned* host = pinned_zeros(64);
  host[0] = 1;
  host[2] = 3;
  const struct pipeline first = pipeline(&host[0], 2, &host[1]);
  struct pipeline next = pipeline(&host[2], 4, &host[3]);
  CUgraphExec exec = instantiate(first.graph);
  sem_t* gate = close_gate(NULL);
  CU(cuGraphLaunch(exec, NULL));
  CUgraphExecUpdateResultInfo info = {CU_GRAPH_EXEC_UPDATE_ERROR, next.fold, next.fold};
  CU(cuGraphExecUpdate(exec, next.graph, &info));
  CHECK(info.result == CU_GRAPH_EXEC_UPDATE_SUCCESS);
  CU(cuGraphDestroy(next.graph));
  open_gate(gate);
  launch_and_wait(exec, NULL);
  CHECK(host[1] == 1 * 31 + 2 + 1 && host[3] == 3 * 31 + 4 + 1 && read_word(words + 4) == 4);

  next = pipeline(&host[0], 5, &host[1]);
  add_empty(next.graph, NULL);
  check_refusal(exec, next.graph, CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, NULL);
  next = pipeline(&host[0], 5, &host[1]);
  CU(cuGraphAddDependencies(next.graph, &next.upload, &next.call, NULL, 1));
  check_refusal(exec, next.graph, CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, next.call);
  next = pipeline(&host[0], 5, &host[1]);
  CU(cuGraphDestroyNode(next.fill));
  next.fill = add_host(next.graph, NULL, increment, host);
  check_refusal(exec, next.graph, CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED, next.fill);
  next = pipeline(&host[0], 5, &host[1]);
  CU(cuGraphMemsetNodeSetParams(next.fill, &(CUDA_MEMSET_NODE_PARAMS){words, 16, 1, 4, 1, 2}));
  check_refusal(exec, next.graph, CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED, next.fill);
  INVALID(cuGraphExecUpdate(exec, NULL, &info));
  CHECK(info.result == CU_GRAPH_EXEC_UPDATE_ERROR);

  /* The refusals changed nothing, and the first graph's nodes still name the executable's. */
  const CUDA_MEMCPY3D copy = linear_copy(HOST, ADDRESS(&host[4]), DEVICE, words, 4);
  CU(cuGraphExecMemcpyNodeSetParams(exec, first.download, &copy, context));
  host[1] = host[3] = 0;
  launch_and_wait(exec, NULL);
  CHECK(host[1] == 0 && host[3] == 1 && host[4] == 3 * 31 + 4);
  CU(cuGraphExecUpdate(exec, first.graph, NULL));
  CU(cuGraphExecDestroy(exec));
  CU(cuGraphDestroy(first.graph));
  check_child_update(host);
}
