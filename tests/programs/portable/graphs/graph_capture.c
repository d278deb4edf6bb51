/* Stream capture: forks and joins, what invalidates it, and what its modes prohibit. */

#include "graphs.h"

#define UNSUPPORTED(call) EXPECT(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, call)

struct info {
  cuuint64_t id;
  CUgraph graph;
  const CUgraphNode* nodes;
  const CUgraphEdgeData* data;
  size_t count;
};

static struct info info_of(CUstream stream) {
  struct info i = {0};
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  CU(cuStreamGetCaptureInfo(stream, &status, &i.id, &i.graph, &i.nodes, &i.data, &i.count));
  CHECK(status == CU_STREAM_CAPTURE_STATUS_ACTIVE);
  return i;
}

static CUgraphNodeType last_type_in(CUstream stream) {
  const struct info info = info_of(stream);
  CHECK(info.count == 1 && info.data[0].type == CU_GRAPH_DEPENDENCY_TYPE_DEFAULT);
  return type_of(info.nodes[0]);
}

static void check_fork_and_join(CUstream stream) {
  const CUdeviceptr words = device_zeros(64);
  unsigned* host = pinned_zeros(16);
  CUstream side = new_stream(CU_STREAM_NON_BLOCKING);
  CU(cuMemsetD32Async(words + 60, 1, 1, stream));
  begin_capture(stream);
  CHECK(info_of(stream).count == 0 && capture_status(side) == CU_STREAM_CAPTURE_STATUS_NONE);
  CU(cuMemcpyHtoDAsync(words, host, 8, stream));
  CHECK(last_type_in(stream) == CU_GRAPH_NODE_TYPE_MEMCPY);
  follow(side, stream);
  CHECK(info_of(side).id == info_of(stream).id && info_of(side).graph == info_of(stream).graph);
  launch_fold(stream, words, 1);
  CHECK(last_type_in(stream) == CU_GRAPH_NODE_TYPE_KERNEL);
  launch_fold(side, words + 4, 2);
  CU(cuMemsetD2D8Async(words + 8, 2, 1, 1, 2, side));
  CHECK(last_type_in(side) == CU_GRAPH_NODE_TYPE_MEMSET);
  CU(cuStreamWriteValue32(side, words + 12, 9, 0));
  CHECK(last_type_in(side) == CU_GRAPH_NODE_TYPE_BATCH_MEM_OP);
  follow(stream, side);
  CHECK(info_of(stream).count == 2);
  CU(cuMemcpyAsync(ADDRESS(host), words, 16, stream));
  CUDA_MEMCPY3D copy = {0};
  CU(cuGraphMemcpyNodeGetParams(info_of(stream).nodes[0], &copy));
  CHECK(copy.WidthInBytes == 16 && copy.srcDevice == words);
  CHECK((copy.dstMemoryType == HOST ? ADDRESS(copy.dstHost) : copy.dstDevice) == ADDRESS(host));
  CU(cuLaunchHostFunc(stream, increment, &host[3]));
  CUDA_HOST_NODE_PARAMS call = {0};
  CU(cuGraphHostNodeGetParams(info_of(stream).nodes[0], &call));
  CHECK(call.fn == increment && call.userData == &host[3]);
  const struct info last = info_of(stream);
  CUgraph graph = end_capture(stream);
  CHECK(graph == last.graph && count_nodes(graph) == 7 && count_edges(graph) == 7);
  CHECK(capture_status(stream) == 0 && capture_status(side) == 0);
  CU(cuCtxSynchronize());
  CHECK(read_word(words) == 0 && host[3] == 0 && read_word(words + 60) == 1);

  CUgraphExec exec = instantiate(graph);
  CU(cuGraphLaunch(exec, side));
  launch_and_wait(exec, side);
  CHECK(host[0] == 1 * 31 + 1 && host[1] == 2 * 31 + 2 && host[2] == 0x10001 && host[3] == 10);
  begin_capture(stream);
  CHECK(info_of(stream).id != last.id);
  CU(cuGraphDestroy(end_capture(stream)));
  CU(cuGraphExecDestroy(exec));
  CU(cuGraphDestroy(graph));
}

static void check_nodes_added_by_hand(void) {
  const CUdeviceptr word = device_zeros(4);
  CUstream stream = NULL;
  CU(cuStreamCreateWithPriority(&stream, 0, -1));
  CUgraph graph = new_graph();
  CUgraphNode first = add_fold(graph, NULL, word, 1);
  CU(cuStreamBeginCaptureToGraph(stream, graph, &first, NULL, 1, CU_STREAM_CAPTURE_MODE_RELAXED));
  CHECK(info_of(stream).graph == graph && info_of(stream).nodes[0] == first);
  launch_fold(stream, word, 2);
  CUkernelNodeAttrValue priority = {0};
  CUgraphNode second = info_of(stream).nodes[0];
  CU(cuGraphKernelNodeGetAttribute(second, CU_KERNEL_NODE_ATTRIBUTE_PRIORITY, &priority));
  CUgraphNode third = add_fold(graph, second, word, 3), extra = add_empty(graph, NULL);
  CU(cuStreamUpdateCaptureDependencies(stream, &third, NULL, 1,
                                       CU_STREAM_SET_CAPTURE_DEPENDENCIES));
  CU(cuStreamUpdateCaptureDependencies(stream, &extra, NULL, 1,
                                       CU_STREAM_ADD_CAPTURE_DEPENDENCIES));
  CHECK(priority.priority == -1 && info_of(stream).count == 2);
  launch_fold(stream, word, 4);
  CUgraphExec exec = NULL;
  OBSERVE(cuGraphInstantiate(&exec, graph, 0));
  INVALID(cuStreamUpdateCaptureDependencies(stream, &extra, NULL, 1, 2));
  CHECK(end_capture(stream) == graph && count_edges(graph) == 4);
  run_graph(graph);
  CHECK(read_word(word) == ((1 * 31 + 2) * 31 + 3) * 31 + 4);
  EXPECT(CUDA_ERROR_ILLEGAL_STATE, cuStreamUpdateCaptureDependencies(stream, &extra, NULL, 1, 0));
  INVALID(cuStreamBeginCaptureToGraph(stream, NULL, NULL, NULL, 0, CU_STREAM_CAPTURE_MODE_GLOBAL));
  INVALID(cuStreamBeginCaptureToGraph(stream, graph, NULL, NULL, 1, CU_STREAM_CAPTURE_MODE_GLOBAL));
  CU(cuGraphDestroy(graph));
}

static void check_external_events(void) {
  const CUdeviceptr word = device_zeros(4);
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING), other = new_stream(CU_STREAM_NON_BLOCKING);
  CUevent before = new_event(0), after = new_event(0), inside = new_event(0);
  begin_capture(stream);
  CU(cuStreamWaitEvent(stream, before, CU_EVENT_WAIT_EXTERNAL));
  CHECK(last_type_in(stream) == CU_GRAPH_NODE_TYPE_WAIT_EVENT);
  launch_fold(stream, word, 2);
  CU(cuEventRecord(inside, stream));
  CU(cuEventRecordWithFlags(after, stream, CU_EVENT_RECORD_EXTERNAL));
  CHECK(last_type_in(stream) == CU_GRAPH_NODE_TYPE_EVENT_RECORD);
  CUgraph graph = end_capture(stream);
  CUgraphExec exec = instantiate(graph);
  sem_t* gate = close_gate(other);
  launch_fold(other, word, 1);
  CU(cuEventRecord(before, other));
  CU(cuGraphLaunch(exec, stream));
  EXPECT(CUDA_ERROR_NOT_READY, cuEventQuery(after));
  open_gate(gate);
  CU(cuEventSynchronize(after));
  CHECK(read_word(word) == 1 * 31 + 2 && count_nodes(graph) == 3);

  /* An event that was recorded in a capture stands for no work until it is recorded again. */
  OBSERVE(cuEventQuery(inside));
  OBSERVE(cuEventSynchronize(inside));
  OBSERVE(cuStreamWaitEvent(other, inside, 0));
  CU(cuEventRecord(inside, other));
  CU(cuEventSynchronize(inside));
  CU(cuGraphExecDestroy(exec));
  CU(cuGraphDestroy(graph));
}

static void check_launch_attributes(void) {
  CUdeviceptr word = device_zeros(4);
  void* arguments[] = {&word, &(unsigned){1}};
  CUstream stream = new_stream(0);
  begin_capture(stream);
  CU(cuLaunchCooperativeKernel(kernel("fold"), 1, 1, 1, 1, 1, 1, 0, stream, arguments));
  CUkernelNodeAttrValue seen = {0};
  CUgraphNode first = info_of(stream).nodes[0], from = NULL;
  CU(cuGraphKernelNodeGetAttribute(first, CU_KERNEL_NODE_ATTRIBUTE_COOPERATIVE, &seen));
  launch_fold(stream, word, 2);
  CUlaunchAttribute overlap = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                               .value.programmaticStreamSerializationAllowed = 1};
  const CUlaunchConfig config = {1, 1, 1, 1, 1, 1, 0, stream, &overlap, 1};
  CU(cuLaunchKernelEx(&config, kernel("linger"), (void*[]){&(unsigned){0}}, NULL));
  CUgraphEdgeData edge = {0};
  CU(cuGraphNodeGetDependencies(info_of(stream).nodes[0], &from, &edge, &(size_t){1}));
  OBSERVE(edge.type);
  CUgraph graph = end_capture(stream);
  run_graph(graph);
  CHECK(seen.cooperative == 1 && read_word(word) == 1 * 31 + 2);
  CU(cuGraphDestroy(graph));
}

CASE(capture_forks_joins_and_runs_nothing) {
  start();
  check_fork_and_join(new_stream(0));
  check_fork_and_join(CU_STREAM_PER_THREAD);
  check_nodes_added_by_hand();
  check_external_events();
  check_launch_attributes();
}

static void end_invalidated(CUstream stream) {
  CUgraph graph = (CUgraph)&graph;
  CHECK(capture_status(stream) == CU_STREAM_CAPTURE_STATUS_INVALIDATED);
  EXPECT(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, cuLaunchHostFunc(stream, increment, &graph));
  EXPECT(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, cuStreamEndCapture(stream, &graph));
  CHECK(graph == NULL && capture_status(stream) == CU_STREAM_CAPTURE_STATUS_NONE);
}

static void never_called(CUstream stream, CUresult result, void* data) {
  CHECK(stream == NULL && data == NULL && result != CUDA_SUCCESS);
}

/* Makes a call during a capture that holds one kernel, and expects it to invalidate that. */
#define SPOILS(check)                                               \
  CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED)); \
  launch_fold(stream, word, 1);                                     \
  CU(cuEventRecord(inside, stream));                                \
  check;                                                            \
  end_invalidated(stream)

CASE(capture_is_invalidated_by_what_it_cannot_hold) {
  start();
  CUdeviceptr word = device_zeros(4);
  unsigned pageable = 0, *pinned = pinned_zeros(4);
  CUstream stream = new_stream(0), other = new_stream(0);
  CUevent inside = new_event(0), outside = new_event(0);
  CUgraph graph = NULL;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  CU(cuEventRecord(outside, other));
  CU(cuCtxSynchronize());

  SPOILS(UNSUPPORTED(cuStreamSynchronize(stream)));
  SPOILS(UNSUPPORTED(cuStreamQuery(stream)));
  SPOILS(UNSUPPORTED(cuCtxSynchronize()));
  SPOILS(UNSUPPORTED(cuCtxRecordEvent(context, outside)));
  SPOILS(UNSUPPORTED(cuCtxWaitEvent(context, inside)));
  SPOILS(UNSUPPORTED(cuStreamAddCallback(stream, never_called, NULL, 0)));
  SPOILS(EXPECT(CUDA_ERROR_CAPTURED_EVENT, cuEventQuery(inside)));
  SPOILS(EXPECT(CUDA_ERROR_CAPTURED_EVENT, cuEventSynchronize(inside)));
  SPOILS(EXPECT(CUDA_ERROR_STREAM_CAPTURE_ISOLATION, cuStreamWaitEvent(stream, outside, 0)));
  SPOILS(EXPECT(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, cuMemsetD32Async(word, 1, 1, NULL)));
  SPOILS(EXPECT(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, cuMemcpyDtoH(&pageable, word, 4)));
  SPOILS(EXPECT(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, cuMemcpyHtoDAsync(word, pinned, 4, NULL)));
  SPOILS(EXPECT(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, cuStreamSynchronize(NULL)));
  SPOILS(begin_capture(other);
         EXPECT(CUDA_ERROR_STREAM_CAPTURE_MERGE, cuStreamWaitEvent(other, inside, 0));
         end_invalidated(other));
  SPOILS(follow(other, stream);
         EXPECT(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, cuStreamEndCapture(other, &graph)));

  begin_capture(stream);
  follow(other, stream);
  launch_fold(other, word, 1);
  EXPECT(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, cuStreamEndCapture(stream, &graph));
  CHECK(graph == NULL && capture_status(stream) == 0 && capture_status(other) == 0);

  begin_capture(stream);
  EXPECT(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, cuStreamIsCapturing(NULL, &status));
  EXPECT(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
         cuStreamGetCaptureInfo(NULL, &status, NULL, NULL, NULL, NULL, NULL));
  CHECK(capture_status(stream) == CU_STREAM_CAPTURE_STATUS_ACTIVE);
  REJECTED(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  OBSERVE(cuStreamEndCapture(stream, &graph));
  if (graph != NULL) CU(cuGraphDestroy(graph));

  REJECTED(cuStreamBeginCapture(NULL, CU_STREAM_CAPTURE_MODE_GLOBAL));
  REJECTED(cuStreamEndCapture(stream, &graph));
  INVALID(cuStreamBeginCapture(stream, 99));
  INVALID(cuStreamGetCaptureInfo(stream, NULL, NULL, NULL, NULL, NULL, NULL));
  begin_capture(other);
  CU(cuStreamDestroy(other));
  launch_fold(stream, word, 5);
  CHECK(read_word(word) == 5);
}

struct attempt {
  CUstreamCaptureMode mode;
  CUresult result;
};

static void try_to_allocate(void* argument) {
  struct attempt* attempt = argument;
  CUstreamCaptureMode mode = attempt->mode;
  CUdeviceptr address = 0;
  CU(cuThreadExchangeStreamCaptureMode(&mode));
  CHECK(mode == CU_STREAM_CAPTURE_MODE_GLOBAL);
  attempt->result = cuMemAlloc(&address, 4);
  CU(cuThreadExchangeStreamCaptureMode(&mode));
  CHECK(mode == attempt->mode);
}

static void check_mode(CUstream stream, CUstreamCaptureMode of_capture,
                       CUstreamCaptureMode of_thread, bool in_another_thread) {
  const bool is_prohibited =
      in_another_thread ? of_capture == CU_STREAM_CAPTURE_MODE_GLOBAL && of_thread == of_capture
                        : of_capture != CU_STREAM_CAPTURE_MODE_RELAXED &&
                              of_thread != CU_STREAM_CAPTURE_MODE_RELAXED;
  struct attempt attempt = {of_thread, CUDA_ERROR_UNKNOWN};
  CU(cuStreamBeginCapture(stream, of_capture));
  in_another_thread ? join(in_thread(try_to_allocate, &attempt)) : try_to_allocate(&attempt);
  CHECK(attempt.result == (is_prohibited ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_SUCCESS));
  is_prohibited ? end_invalidated(stream) : CU(cuGraphDestroy(end_capture(stream)));
}

static void end_elsewhere(void* stream) {
  CUgraph graph = NULL;
  EXPECT(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, cuStreamEndCapture(stream, &graph));
}

static void end_relaxed(void* stream) { CU(cuGraphDestroy(end_capture(stream))); }

struct bystander {
  CUstream stream;
  CUdeviceptr device;
  char *from, *to;
  unsigned calls;
};
enum { COPIED = 3 << 20 };

/* None of these calls is unsafe, whatever they need behind the scenes. */
static void copy_beside_a_capture(void* argument) {
  struct bystander* b = argument;
  CU(cuMemcpyHtoDAsync(b->device, b->from, COPIED, b->stream));
  CU(cuMemcpyDtoHAsync(b->to, b->device, COPIED, b->stream));
  CU(cuLaunchHostFunc(b->stream, increment, &b->calls));
  CU(cuMemcpyHtoDAsync(b->device, b->to, COPIED, b->stream));
  CU(cuMemcpyDtoHAsync(b->to, b->device, COPIED, b->stream));
  CU(cuEventDestroy(new_event(0)));
  CU(cuStreamDestroy(new_stream(0)));
}

CASE(capture_modes_prohibit_only_unsafe_calls) {
  start();
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  for (int i = 0; i < 18; i++) check_mode(stream, i % 3, i / 3 % 3, i / 9);
  UNDEFINED(cuThreadExchangeStreamCaptureMode(NULL));
  INVALID(cuThreadExchangeStreamCaptureMode(&(CUstreamCaptureMode){99}));

  const CUdeviceptr word = device_zeros(4);
  void *pinned = pinned_zeros(4), *more = NULL;
  begin_capture(stream);
  UNSUPPORTED(cuMemFree(word));
  end_invalidated(stream);
  begin_capture(stream);
  UNSUPPORTED(cuMemHostAlloc(&more, 4, 0));
  end_invalidated(stream);
  begin_capture(stream);
  UNSUPPORTED(cuMemFreeHost(pinned));
  end_invalidated(stream);

  struct bystander b = {new_stream(CU_STREAM_NON_BLOCKING), device_zeros(COPIED),
                        pinned_zeros(COPIED), pinned_zeros(COPIED), 0};
  fill(b.from, COPIED, 1);
  begin_capture(stream);
  launch_fold(stream, word, 1);
  join(in_thread(copy_beside_a_capture, &b));
  copy_beside_a_capture(&b);
  CU(cuMemsetD32Async(word, 2, 1, NULL));
  CUgraph graph = end_capture(stream);
  CU(cuStreamSynchronize(b.stream));
  CHECK(count_nodes(graph) == 1 && memcmp(b.from, b.to, COPIED) == 0 && b.calls == 2);
  run_graph(graph);
  CHECK(read_word(word) == 2 * 31 + 1);
  CU(cuGraphDestroy(graph));

  CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
  join(in_thread(end_relaxed, stream));
  CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  join(in_thread(end_elsewhere, stream));
  OBSERVE(capture_status(stream));
}
