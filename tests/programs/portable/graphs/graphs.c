#include "graphs.h"

#define AFTER &after, after != NULL

CUgraph new_graph(void) {
  CUgraph graph = NULL;
  CU(cuGraphCreate(&graph, 0));
  return graph;
}

CUgraphExec instantiate(CUgraph graph) {
  CUgraphExec exec = NULL;
  CU(cuGraphInstantiate(&exec, graph, 0));
  return exec;
}

void launch_and_wait(CUgraphExec exec, CUstream stream) {
  CU(cuGraphLaunch(exec, stream));
  CU(cuStreamSynchronize(stream));
}

void run_graph(CUgraph graph) {
  CUgraphExec exec = instantiate(graph);
  launch_and_wait(exec, NULL);
  CU(cuGraphExecDestroy(exec));
}

void begin_capture(CUstream stream) {
  CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
}

CUgraph end_capture(CUstream stream) {
  CUgraph graph = NULL;
  CU(cuStreamEndCapture(stream, &graph));
  return graph;
}

CUstreamCaptureStatus capture_status(CUstream stream) {
  CUstreamCaptureStatus status = 99;
  CU(cuStreamIsCapturing(stream, &status));
  return status;
}

void follow(CUstream follower, CUstream leader) {
  CUevent event = new_event(CU_EVENT_DISABLE_TIMING);
  CU(cuEventRecord(event, leader));
  CU(cuStreamWaitEvent(follower, event, 0));
  CU(cuEventDestroy(event));
}

size_t count_nodes(CUgraph graph) {
  size_t count = 99;
  CU(cuGraphGetNodes(graph, NULL, &count));
  return count;
}

size_t count_edges(CUgraph graph) {
  size_t count = 99;
  CU(cuGraphGetEdges(graph, NULL, NULL, NULL, &count));
  return count;
}

CUgraphNodeType type_of(CUgraphNode node) {
  CUgraphNodeType type = 99;
  CU(cuGraphNodeGetType(node, &type));
  return type;
}

CUDA_MEMCPY3D linear_copy(CUmemorytype to_type, CUdeviceptr to, CUmemorytype from_type,
                          CUdeviceptr from, size_t size) {
  return (CUDA_MEMCPY3D){.dstMemoryType = to_type,
                         .dstHost = to_type == HOST ? (void*)to : NULL,
                         .dstDevice = to_type == HOST ? 0 : to,
                         .srcMemoryType = from_type,
                         .srcHost = from_type == HOST ? (void*)from : NULL,
                         .srcDevice = from_type == HOST ? 0 : from,
                         .WidthInBytes = size,
                         .Height = 1,
                         .Depth = 1};
}

CUDA_MEMSET_NODE_PARAMS word_fill(CUdeviceptr address, unsigned value, size_t count) {
  return (CUDA_MEMSET_NODE_PARAMS){address, 0, value, sizeof value, count, 1};
}

CUDA_KERNEL_NODE_PARAMS one_thread_of(CUfunction function, void** arguments) {
  return (CUDA_KERNEL_NODE_PARAMS){function, 1, 1, 1, 1, 1, 1, 0, arguments, NULL, NULL, NULL};
}

CUgraphNode add_empty(CUgraph graph, CUgraphNode after) {
  CUgraphNode node = NULL;
  CU(cuGraphAddEmptyNode(&node, graph, AFTER));
  return node;
}

CUgraphNode add_kernel(CUgraph graph, CUgraphNode after, CUfunction function, void** arguments) {
  const CUDA_KERNEL_NODE_PARAMS launch = one_thread_of(function, arguments);
  CUgraphNode node = NULL;
  CU(cuGraphAddKernelNode(&node, graph, AFTER, &launch));
  return node;
}

CUgraphNode add_fold(CUgraph graph, CUgraphNode after, CUdeviceptr word, unsigned value) {
  return add_kernel(graph, after, kernel("fold"), (void*[]){&word, &value});
}

CUgraphNode add_copy(CUgraph graph, CUgraphNode after, CUDA_MEMCPY3D copy) {
  CUgraphNode node = NULL;
  CU(cuGraphAddMemcpyNode(&node, graph, AFTER, &copy, context));
  return node;
}

CUgraphNode add_fill(CUgraph graph, CUgraphNode after, CUDA_MEMSET_NODE_PARAMS fill) {
  CUgraphNode node = NULL;
  CU(cuGraphAddMemsetNode(&node, graph, AFTER, &fill, context));
  return node;
}

CUgraphNode add_host(CUgraph graph, CUgraphNode after, CUhostFn function, void* data) {
  const CUDA_HOST_NODE_PARAMS host = {function, data};
  CUgraphNode node = NULL;
  CU(cuGraphAddHostNode(&node, graph, AFTER, &host));
  return node;
}

void increment(void* word) { ++*(unsigned*)word; }

CUstreamBatchMemOpParams memory_operation(CUstreamBatchMemOpType type, CUdeviceptr address,
                                          cuuint64_t value) {
  CUstreamBatchMemOpParams operation = {.pad = {0}};
  operation.operation = type;
  operation.writeValue.address = address; /* a wait has the same fields */
  operation.writeValue.value64 = value;
  return operation;
}

unsigned* mapped_zeros(size_t size) {
  void* memory = NULL;
  CUdeviceptr address = 0;
  CU(cuMemHostAlloc(&memory, size, CU_MEMHOSTALLOC_DEVICEMAP));
  CU(cuMemHostGetDevicePointer(&address, memory, 0));
  CHECK(address == ADDRESS(memory));
  return memset(memory, 0, size);
}
