/* Each type of node: what it does, and its parameters as they are given, read back and changed. */

#include "graphs.h"

static void check_kernel_attributes(CUgraphNode node, CUgraphNode other, CUgraphNode empty) {
  CUkernelNodeAttrValue value = {.priority = -1}, seen = {0};
  CU(cuGraphKernelNodeSetAttribute(node, CU_KERNEL_NODE_ATTRIBUTE_PRIORITY, &value));
  value.cooperative = 1;
  CU(cuGraphKernelNodeSetAttribute(node, CU_KERNEL_NODE_ATTRIBUTE_COOPERATIVE, &value));
  CU(cuGraphKernelNodeCopyAttributes(other, node));
  CU(cuGraphKernelNodeGetAttribute(other, CU_KERNEL_NODE_ATTRIBUTE_PRIORITY, &seen));
  CHECK(seen.priority == -1);
  CU(cuGraphKernelNodeGetAttribute(other, CU_KERNEL_NODE_ATTRIBUTE_COOPERATIVE, &seen));
  CHECK(seen.cooperative == 1);
  INVALID(cuGraphKernelNodeGetAttribute(node, 999, &seen));
  UNDEFINED(cuGraphKernelNodeGetAttribute(node, CU_KERNEL_NODE_ATTRIBUTE_PRIORITY, NULL));
  INVALID(cuGraphKernelNodeSetAttribute(node, CU_KERNEL_NODE_ATTRIBUTE_PRIORITY, NULL));
  REJECTED(cuGraphKernelNodeSetAttribute(empty, CU_KERNEL_NODE_ATTRIBUTE_PRIORITY, &value));
  INVALID(cuGraphKernelNodeCopyAttributes(empty, node));
}

static void check_kernel_nodes(void) {
  CUdeviceptr data = device_zeros(64 * 4);
  unsigned count = 60, value = 7;
  CUgraph graph = new_graph();
  CUgraphNode empty = add_empty(graph, NULL), node = NULL;
  CUDA_KERNEL_NODE_PARAMS given = one_thread_of(kernel("add"), (void*[]){&data, &count, &value});
  CUDA_KERNEL_NODE_PARAMS seen = {0};
  given.gridDimX = 2;
  given.blockDimX = 32;
  given.sharedMemBytes = 16;
  CU(cuGraphAddKernelNode(&node, graph, &empty, 1, &given));
  value = 1000; /* the node has its own copy */
  CU(cuGraphKernelNodeGetParams(node, &seen));
  CHECK(type_of(node) == CU_GRAPH_NODE_TYPE_KERNEL && seen.func == given.func && !seen.extra);
  CHECK(seen.gridDimX == 2 && seen.gridDimZ == 1 && seen.blockDimX == 32);
  CHECK(seen.sharedMemBytes == 16 && *(CUdeviceptr*)seen.kernelParams[0] == data);
  CHECK(*(unsigned*)seen.kernelParams[1] == 60 && *(unsigned*)seen.kernelParams[2] == 7);
  CU(cuGraphKernelNodeSetParams(node, &seen));
  run_graph(graph);
  CHECK(read_word(data + 59 * 4) == 7 && read_word(data + 60 * 4) == 0);

  struct {
    CUdeviceptr data;
    unsigned count, value;
  } packed = {data, 64, 100};
  size_t size = sizeof packed;
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   CU_LAUNCH_PARAM_END};
  CUDA_KERNEL_NODE_PARAMS by_buffer = given;
  by_buffer.extra = extra;
  INVALID(cuGraphKernelNodeSetParams(node, &by_buffer));
  by_buffer.kernelParams = NULL;
  CU(cuGraphKernelNodeSetParams(node, &by_buffer));
  CU(cuGraphKernelNodeGetParams(node, &seen));
  CHECK(seen.kernelParams == NULL && seen.extra != NULL && seen.extra != extra);
  const int at = seen.extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER ? 1 : 3;
  CHECK(memcmp(seen.extra[at], &packed, size) == 0 && *(size_t*)seen.extra[4 - at] == size);
  run_graph(graph);
  CHECK(read_word(data) == 107 && read_word(data + 60 * 4) == 100);
  CU(cuGraphKernelNodeSetParams(node, &given));
  check_kernel_attributes(node, add_fold(graph, node, data, 1), empty);

  CUlibrary library = NULL;
  CU(cuLibraryLoadFromFile(&library, beside_program("kernels.ptx"), NULL, NULL, 0, NULL, NULL, 0));
  CUDA_KERNEL_NODE_PARAMS by_kernel = given;
  by_kernel.func = NULL;
  CU(cuLibraryGetKernel(&by_kernel.kern, library, "add"));
  value = 3;
  CU(cuGraphKernelNodeSetParams(node, &by_kernel));
  run_graph(graph);
  CHECK(read_word(data) == 110 * 31 + 1);

  INVALID(cuGraphKernelNodeGetParams(empty, &seen));
  INVALID(cuGraphKernelNodeGetParams(node, NULL));
  INVALID(cuGraphKernelNodeSetParams(empty, &given));
  INVALID(cuGraphAddKernelNode(&node, graph, NULL, 0, NULL));
  given.blockDimX = 5000;
  REJECTED(cuGraphAddKernelNode(&node, graph, NULL, 0, &given));
  given = one_thread_of(NULL, NULL);
  REJECTED(cuGraphAddKernelNode(&node, graph, NULL, 0, &given));
  CHECK(count_nodes(graph) == 3);
  CU(cuGraphDestroy(graph));
  CU(cuLibraryUnload(library));
}

static void check_transfer_nodes(void) {
  const CUdeviceptr device = device_zeros(64);
  unsigned char* host = pinned_zeros(64);
  CUgraph graph = new_graph();
  CUDA_MEMSET_NODE_PARAMS rows = {device, 16, 0x0201, 2, 3, 4}, seen_rows = {0};
  CUDA_MEMCPY3D copy = linear_copy(HOST, ADDRESS(host), DEVICE, device, 64), seen = {0};
  CUgraphNode fill = add_fill(graph, NULL, rows), download = add_copy(graph, fill, copy);
  CUgraphNode call = add_host(graph, download, increment, host), node = NULL;
  CHECK(type_of(fill) == CU_GRAPH_NODE_TYPE_MEMSET && type_of(call) == CU_GRAPH_NODE_TYPE_HOST);
  CHECK(type_of(download) == CU_GRAPH_NODE_TYPE_MEMCPY && count_nodes(graph) == 3);
  CHECK(count_edges(graph) == 2);
  CU(cuGraphMemsetNodeGetParams(fill, &seen_rows));
  CHECK(memcmp(&seen_rows, &rows, sizeof rows) == 0);
  CU(cuGraphMemcpyNodeGetParams(download, &seen));
  CHECK(seen.dstMemoryType == HOST && seen.dstHost == host && seen.srcMemoryType == DEVICE);
  CHECK(seen.srcDevice == device && seen.WidthInBytes == 64 && seen.Height == 1);
  CUDA_HOST_NODE_PARAMS function = {0};
  CU(cuGraphHostNodeGetParams(call, &function));
  CHECK(function.fn == increment && function.userData == host);
  run_graph(graph);
  CHECK(host[0] == 2 && host[5] == 2 && host[6] == 0 && host[48] == 1 && host[54] == 0);

  /* Two rows of two bytes, with a pitch and an offset at each end. */
  memset(host, 9, 64);
  rows = (CUDA_MEMSET_NODE_PARAMS){device + 17, 0, 5, 1, 1, 1};
  copy.WidthInBytes = copy.Height = 2;
  copy.srcPitch = 16;
  copy.srcY = copy.dstXInBytes = 1;
  copy.dstPitch = 8;
  copy.srcHeight = copy.dstHeight = 4;
  function.userData = host + 60;
  CU(cuGraphMemsetNodeSetParams(fill, &rows));
  CU(cuGraphMemcpyNodeSetParams(download, &copy));
  CU(cuGraphHostNodeSetParams(call, &function));
  CU(cuGraphMemcpyNodeGetParams(download, &seen));
  CHECK(seen.dstHost == host && seen.dstXInBytes == 1 && seen.dstPitch == 8 && seen.srcY == 1);
  run_graph(graph);
  CHECK(memcmp(host, "\x9\1\5\x9\x9\x9\x9\x9\x9\1\2\x9", 12) == 0 && host[60] == 10);

  INVALID(cuGraphMemsetNodeGetParams(download, &seen_rows));
  INVALID(cuGraphMemcpyNodeGetParams(download, NULL));
  INVALID(cuGraphMemcpyNodeSetParams(fill, &copy));
  INVALID(cuGraphHostNodeGetParams(download, &function));
  INVALID(cuGraphHostNodeSetParams(call, NULL));
  INVALID(cuGraphAddHostNode(&node, graph, NULL, 0, &(CUDA_HOST_NODE_PARAMS){NULL, host}));
  INVALID(cuGraphAddMemcpyNode(&node, graph, NULL, 0, NULL, context));
  rows.elementSize = 3;
  INVALID(cuGraphAddMemsetNode(&node, graph, NULL, 0, &rows, context));
  rows = word_fill(device, 1, 64 * MIB);
  INVALID(cuGraphMemsetNodeSetParams(fill, &rows));
  copy = linear_copy(HOST, ADDRESS(host), DEVICE, device + 60, 8);
  INVALID(cuGraphAddMemcpyNode(&node, graph, NULL, 0, &copy, context));
  copy = linear_copy(HOST, ADDRESS(host), 99, device, 8);
  INVALID(cuGraphAddMemcpyNode(&node, graph, NULL, 0, &copy, context));
  copy = linear_copy(HOST, 0, DEVICE, device, 8);
  INVALID(cuGraphMemcpyNodeSetParams(download, &copy));
  CHECK(count_nodes(graph) == 3);
  CU(cuGraphDestroy(graph));
}

static void check_batch_nodes(void) {
  const CUdeviceptr words = device_zeros(16);
  CUstreamBatchMemOpParams operations[] = {
      memory_operation(CU_STREAM_MEM_OP_WRITE_VALUE_32, words, 4),
      memory_operation(CU_STREAM_MEM_OP_WAIT_VALUE_32, words, 4),
      memory_operation(CU_STREAM_MEM_OP_WRITE_VALUE_64, words + 8, 6ULL << 32)};
  CUDA_BATCH_MEM_OP_NODE_PARAMS given = {context, 3, operations, 0}, seen = {0};
  CUgraph graph = new_graph();
  CUgraphNode node = NULL;
  CU(cuGraphAddBatchMemOpNode(&node, graph, NULL, 0, &given));
  operations[0].writeValue.value = 9;
  CU(cuGraphBatchMemOpNodeGetParams(node, &seen));
  CHECK(type_of(node) == CU_GRAPH_NODE_TYPE_BATCH_MEM_OP && seen.ctx == context && seen.count == 3);
  CHECK(seen.paramArray[0].writeValue.value == 4 && seen.paramArray[1].waitValue.address == words);
  CUgraphExec exec = instantiate(graph);
  launch_and_wait(exec, NULL);
  CHECK(read_word(words) == 4 && read_word(words + 12) == 6);
  CU(cuGraphExecBatchMemOpNodeSetParams(exec, node, &given));
  launch_and_wait(exec, NULL);
  CHECK(read_word(words) == 9);
  given.count = 1;
  operations[0].writeValue.value = 11;
  INVALID(cuGraphExecBatchMemOpNodeSetParams(exec, node, &given));
  CU(cuGraphBatchMemOpNodeSetParams(node, &given));
  run_graph(graph);
  CHECK(read_word(words) == 11);
  operations[0].operation = 99;
  INVALID(cuGraphBatchMemOpNodeSetParams(node, &given));
  INVALID(cuGraphBatchMemOpNodeGetParams(node, NULL));
  INVALID(cuGraphAddBatchMemOpNode(&node, graph, NULL, 0, NULL));
  CU(cuGraphExecDestroy(exec));
  CU(cuGraphDestroy(graph));
}

static void check_nodes_of_any_type(void) {
  CUdeviceptr word = device_zeros(4);
  unsigned value = 2, *host = pinned_zeros(4);
  CUgraphNodeParams chain[6];
  memset(chain, 0, sizeof chain);
  chain[0].type = CU_GRAPH_NODE_TYPE_MEMSET;
  chain[0].memset = (CUDA_MEMSET_NODE_PARAMS_v2){word, 0, 1, 4, 1, 1, context};
  chain[1].type = CU_GRAPH_NODE_TYPE_KERNEL;
  chain[1].kernel = (CUDA_KERNEL_NODE_PARAMS_v3){
      kernel("fold"), 1, 1, 1, 1, 1, 1, 0, (void*[]){&word, &value}, NULL, NULL, NULL};
  chain[2].type = CU_GRAPH_NODE_TYPE_EMPTY;
  chain[3].type = CU_GRAPH_NODE_TYPE_GRAPH;
  chain[3].graph.graph = new_graph();
  add_fold(chain[3].graph.graph, NULL, word, 3);
  chain[4].type = CU_GRAPH_NODE_TYPE_MEMCPY;
  chain[4].memcpy.copyCtx = context;
  chain[4].memcpy.copyParams = linear_copy(UNIFIED, ADDRESS(host), UNIFIED, word, 4);
  chain[5].type = CU_GRAPH_NODE_TYPE_HOST;
  chain[5].host.fn = increment;
  chain[5].host.userData = host;
  CUgraph graph = new_graph();
  CUgraphNode nodes[COUNT(chain)], node = NULL;
  for (size_t i = 0; i < COUNT(chain); i++) {
    CU(cuGraphAddNode(&nodes[i], graph, i > 0 ? &nodes[i - 1] : NULL, NULL, i > 0, &chain[i]));
    CHECK(type_of(nodes[i]) == chain[i].type);
  }
  CUgraphExec exec = instantiate(graph);
  value = 4;
  CU(cuGraphNodeSetParams(nodes[1], &chain[1]));
  chain[0].memset.value = 5;
  CU(cuGraphExecNodeSetParams(exec, nodes[0], &chain[0]));
  run_graph(graph);
  CHECK(*host == (1 * 31 + 4) * 31 + 3 + 1);
  launch_and_wait(exec, NULL);
  CHECK(*host == (5 * 31 + 2) * 31 + 3 + 1);

  INVALID(cuGraphNodeSetParams(nodes[0], &chain[1]));
  INVALID(cuGraphNodeSetParams(nodes[0], NULL));
  INVALID(cuGraphExecNodeSetParams(exec, nodes[4], &chain[5]));
  INVALID(cuGraphAddNode(&node, graph, NULL, NULL, 0, NULL));
  chain[2].reserved0[1] = 1;
  INVALID(cuGraphAddNode(&node, graph, NULL, NULL, 0, &chain[2]));
  chain[0].type = 99;
  REJECTED(cuGraphAddNode(&node, graph, NULL, NULL, 0, &chain[0]));
  CU(cuGraphExecDestroy(exec));
  CU(cuGraphDestroy(graph));
  CU(cuGraphDestroy(chain[3].graph.graph));
}

CASE(graph_nodes_keep_their_parameters) {
  start();
  check_kernel_nodes();
  check_transfer_nodes();
  check_batch_nodes();
  check_nodes_of_any_type();
}

CASE(graph_event_nodes_meet_other_streams) {
  start();
  const CUdeviceptr word = device_zeros(4);
  unsigned* host = pinned_zeros(4);
  CUstream own = new_stream(CU_STREAM_NON_BLOCKING), other = new_stream(CU_STREAM_NON_BLOCKING);
  CUevent ready[2] = {new_event(0), new_event(0)}, done[2] = {new_event(0), new_event(0)}, seen;
  CUgraph graph = new_graph();
  CUgraphNode wait = NULL, record = NULL;
  CU(cuGraphAddEventWaitNode(&wait, graph, NULL, 0, ready[1]));
  CUgraphNode download = add_copy(graph, add_fold(graph, wait, word, 2),
                                  linear_copy(HOST, ADDRESS(host), DEVICE, word, 4));
  CU(cuGraphAddEventRecordNode(&record, graph, &download, 1, done[1]));
  CU(cuGraphEventWaitNodeSetEvent(wait, ready[0]));
  CU(cuGraphEventRecordNodeSetEvent(record, done[0]));
  CU(cuGraphEventWaitNodeGetEvent(wait, &seen));
  CHECK(seen == ready[0] && type_of(wait) == CU_GRAPH_NODE_TYPE_WAIT_EVENT);
  CU(cuGraphEventRecordNodeGetEvent(record, &seen));
  CHECK(seen == done[0] && type_of(record) == CU_GRAPH_NODE_TYPE_EVENT_RECORD);
  CUgraphExec exec = instantiate(graph);

  for (unsigned round = 0; round < 3; round++) {
    const unsigned i = round / 2;
    if (i == 1) CU(cuGraphExecEventWaitNodeSetEvent(exec, wait, ready[i]));
    if (i == 1) CU(cuGraphExecEventRecordNodeSetEvent(exec, record, done[i]));
    CU(cuEventQuery(done[i]));
    sem_t* gate = close_gate(other);
    CU(cuMemsetD32Async(word, round, 1, other));
    CU(cuEventRecord(ready[i], other));
    CU(cuGraphLaunch(exec, own));
    EXPECT(CUDA_ERROR_NOT_READY, cuEventQuery(done[i]));
    CU(cuEventQuery(done[1 - i]));
    CU(cuStreamWaitEvent(other, done[i], 0));
    launch_fold(other, word, 3);
    open_gate(gate);
    CU(cuEventSynchronize(done[i]));
    CHECK(*host == round * 31 + 2);
    float milliseconds = -1;
    CU(cuEventElapsedTime(&milliseconds, ready[i], done[i]));
    CU(cuStreamSynchronize(other));
    CHECK(milliseconds >= 0 && read_word(word) == *host * 31 + 3);
  }
  INVALID(cuGraphEventWaitNodeGetEvent(record, &seen));
  INVALID(cuGraphEventRecordNodeGetEvent(record, NULL));
  INVALID(cuGraphEventRecordNodeSetEvent(wait, done[0]));
  INVALID(cuGraphExecEventWaitNodeSetEvent(exec, record, done[0]));
  REJECTED(cuGraphAddEventRecordNode(&record, graph, NULL, 0, NULL));
  REJECTED(cuGraphAddEventWaitNode(&wait, graph, NULL, 0, NULL));
  CU(cuGraphExecDestroy(exec));
  CU(cuGraphDestroy(graph));
}

static CUgraphNodeParams conditional(CUgraph graph, CUgraphConditionalNodeType type, unsigned size,
                                     unsigned default_value) {
  CUgraphNodeParams node = {.type = CU_GRAPH_NODE_TYPE_CONDITIONAL};
  node.conditional = (CUDA_CONDITIONAL_NODE_PARAMS){0, type, size, NULL, context};
  CU(cuGraphConditionalHandleCreate(&node.conditional.handle, graph, context, default_value,
                                    CU_GRAPH_COND_ASSIGN_DEFAULT));
  return node;
}

CASE(graph_conditionals_choose_and_loop) {
  start();
  CUdeviceptr word = device_zeros(4), input = device_zeros(4);
  CUfunction choose = kernel_in("graphs", "choose"), count_down = kernel_in("graphs", "count_down");
  CUgraph graph = new_graph(), clone = NULL;
  CUgraphNodeParams nodes[] = {conditional(graph, CU_GRAPH_COND_TYPE_IF, 2, 0),
                               conditional(graph, CU_GRAPH_COND_TYPE_SWITCH, 3, 0),
                               conditional(graph, CU_GRAPH_COND_TYPE_WHILE, 1, 1)};
  CUgraphExec exec = NULL, second = NULL;
  CUgraphNode last = add_fill(graph, NULL, word_fill(word, 0, 1)), node = NULL;
  nodes[2].conditional.size = 2;
  INVALID(cuGraphAddNode(&node, graph, NULL, NULL, 0, &nodes[2]));
  nodes[2].conditional.size = 1;
  for (unsigned i = 0; i < 2; i++) {
    node = add_kernel(graph, last, choose, (void*[]){&nodes[i].conditional.handle, &input});
    CU(cuGraphAddNode(&last, graph, &node, NULL, 1, &nodes[i]));
    for (unsigned body = 0; body < nodes[i].conditional.size; body++) {
      add_fold(nodes[i].conditional.phGraph_out[body], NULL, word, 10 * i + body + 1);
    }
  }
  node = add_fill(graph, last, word_fill(input, 2, 1));
  CU(cuGraphAddNode(&last, graph, &node, NULL, 1, &nodes[2]));
  CUgraph loop = nodes[2].conditional.phGraph_out[0];
  CUstream stream = new_stream(0);
  CU(cuStreamBeginCaptureToGraph(stream, loop, NULL, NULL, 0, CU_STREAM_CAPTURE_MODE_GLOBAL));
  launch_fold(stream, word, 7);
  CU(cuStreamEndCapture(stream, NULL));
  add_kernel(loop, NULL, count_down, (void*[]){&nodes[2].conditional.handle, &input});
  CHECK(type_of(last) == CU_GRAPH_NODE_TYPE_CONDITIONAL && count_nodes(loop) == 2);

  exec = instantiate(graph);
  const unsigned before_the_loop[] = {2 * 31 + 11, 1 * 31 + 12, 1 * 31 + 13, 1};
  for (unsigned choice = 0; choice < COUNT(before_the_loop); choice++) {
    CU(cuMemsetD32(input, choice, 1));
    launch_and_wait(exec, stream);
    CHECK(read_word(word) == (before_the_loop[choice] * 31 + 7) * 31 + 7);
  }
  REJECTED(cuGraphInstantiate(&second, graph, 0));
  REJECTED(cuGraphClone(&clone, graph));
  INVALID(cuGraphConditionalHandleCreate(NULL, graph, context, 0, 0));
  INVALID(cuGraphConditionalHandleCreate(&nodes[0].conditional.handle, graph, context, 0, 8));
  CU(cuGraphExecDestroy(exec));
  CU(cuGraphDestroy(graph));
}
