/* Graphs as structures: edges, clones, children, instantiation, user objects and DOT. */

#include "graphs.h"

static bool among(const CUgraphNode* nodes, size_t count, CUgraphNode wanted) {
  while (count > 0 && nodes[count - 1] != wanted) count--;
  return count > 0;
}

static void check_edge_data(CUdeviceptr word) {
  CUgraph graph = new_graph();
  CUgraphNode first = add_fold(graph, NULL, word, 1), second = add_fold(graph, NULL, word, 2);
  CUgraphNode empty = add_empty(graph, NULL), from = NULL, to = NULL;
  const CUgraphEdgeData early = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                 .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
  REJECTED(cuGraphAddDependencies(graph, &empty, &second, &early, 1));
  REJECTED(cuGraphAddDependencies(graph, &first, &second, &(CUgraphEdgeData){.to_port = 9}, 1));
  CU(cuGraphAddDependencies(graph, &first, &second, &early, 1));
  CUgraphEdgeData data[3] = {0};
  size_t count = 1;
  CU(cuGraphGetEdges(graph, &from, &to, &data[0], &count));
  CU(cuGraphNodeGetDependencies(second, &from, &data[1], &count));
  CU(cuGraphNodeGetDependentNodes(first, &to, &data[2], &count));
  CHECK(from == first && to == second);
  for (int i = 0; i < 3; i++) CHECK(memcmp(&data[i], &early, sizeof early) == 0);
  EXPECT(CUDA_ERROR_LOSSY_QUERY, cuGraphGetEdges(graph, &from, &to, NULL, &count));
  EXPECT(CUDA_ERROR_LOSSY_QUERY, cuGraphNodeGetDependencies(second, &from, NULL, &count));
  EXPECT(CUDA_ERROR_LOSSY_QUERY, cuGraphNodeGetDependentNodes(first, &to, NULL, &count));
  INVALID(cuGraphNodeGetDependencies(second, NULL, data, &count));
  CU(cuGraphRemoveDependencies(graph, &first, &second, NULL, 1));
  CU(cuGraphAddDependencies(graph, &first, &second, &early, 1));
  OBSERVE(cuGraphRemoveDependencies(graph, &first, &second, &(CUgraphEdgeData){0}, 1));
  if (count_edges(graph) == 0) CU(cuGraphAddDependencies(graph, &first, &second, &early, 1));
  CU(cuGraphRemoveDependencies(graph, &first, &second, &early, 1));
  CHECK(count_edges(graph) == 0);
  CU(cuGraphDestroy(graph));
}

static void check_dot(CUgraph graph) {
  char path[] = "/tmp/rgpu-graph-XXXXXX";
  CHECK(close(mkstemp(path)) == 0);
  CU(cuGraphDebugDotPrint(graph, path, CU_GRAPH_DEBUG_DOT_FLAGS_VERBOSE));
  size_t size = 0;
  char* dot = read_file(path, &size);
  CHECK(strstr(dot, "digraph") && strstr(dot, "fold") && strstr(dot, "->") && unlink(path) == 0);
  free(dot);
  EXPECT(CUDA_ERROR_OPERATING_SYSTEM, cuGraphDebugDotPrint(graph, "/no/such/folder/a.dot", 0));
  REJECTED(cuGraphDebugDotPrint(graph, NULL, 0));
  INVALID(cuGraphDebugDotPrint(NULL, path, 0));
}

CASE(graph_edges_are_kept_and_followed) {
  start();
  const CUdeviceptr word = device_zeros(4);
  CUgraph graph = new_graph(), other = new_graph();
  run_graph(graph);
  /* They are made in another order than they run in. */
  CUgraphNode b = add_fold(graph, NULL, word, 2), a = add_fold(graph, NULL, word, 1);
  CUgraphNode c = add_fold(graph, b, word, 3), side = add_empty(graph, a);
  CUgraphNode stranger = add_empty(other, NULL), made = NULL, from[6], to[6];
  CU(cuGraphAddDependencies(graph, (CUgraphNode[]){a, side}, (CUgraphNode[]){b, c}, NULL, 2));
  CU(cuGraphAddDependencies(graph, NULL, NULL, NULL, 0));
  run_graph(graph);
  CHECK(read_word(word) == (1 * 31 + 2) * 31 + 3 && count_nodes(graph) == 4);

  size_t count = 6;
  memset(from, 0xFF, sizeof from);
  CU(cuGraphGetNodes(graph, from, &count));
  CHECK(count == 4 && among(from, 4, a) && among(from, 4, side) && !from[4] && !from[5]);
  count = 1;
  from[1] = stranger;
  CU(cuGraphGetNodes(graph, from, &count));
  CHECK(count == 1 && from[1] == stranger);
  count = 6;
  CU(cuGraphGetRootNodes(graph, from, &count));
  CHECK(count == 1 && from[0] == a);
  count = 6;
  CU(cuGraphGetEdges(graph, from, to, NULL, &count));
  CHECK(count == 4 && from[4] == NULL && to[5] == NULL);
  for (size_t i = 0; i < count; i++) CHECK((from[i] == a) == (to[i] != c));
  CU(cuGraphNodeGetDependencies(c, from, NULL, &count));
  CHECK(count == 2 && among(from, 2, b) && among(from, 2, side));
  CU(cuGraphNodeGetDependentNodes(a, to, NULL, &count));
  CHECK(count == 2 && among(to, 2, b) && among(to, 2, side));
  check_dot(graph);

  INVALID(cuGraphCreate(NULL, 0));
  INVALID(cuGraphCreate(&other, 1));
  INVALID(cuGraphDestroy(NULL));
  INVALID(cuGraphDestroyNode(NULL));
  INVALID(cuGraphGetNodes(graph, from, NULL));
  INVALID(cuGraphGetRootNodes(NULL, from, &count));
  INVALID(cuGraphGetEdges(graph, from, NULL, NULL, &count));
  INVALID(cuGraphNodeGetDependentNodes(a, to, NULL, NULL));
  INVALID(cuGraphNodeGetType(a, NULL));
  INVALID(cuGraphAddEmptyNode(NULL, graph, NULL, 0));
  INVALID(cuGraphAddEmptyNode(&made, graph, NULL, 1));
  INVALID(cuGraphAddEmptyNode(&made, graph, &stranger, 1));
  INVALID(cuGraphAddEmptyNode(&made, graph, (CUgraphNode[]){a, a}, 2));
  INVALID(cuGraphAddDependencies(graph, &a, &b, NULL, 1));
  INVALID(cuGraphAddDependencies(graph, &a, &stranger, NULL, 1));
  INVALID(cuGraphRemoveDependencies(graph, &a, &c, NULL, 1));
  CHECK(count_nodes(graph) == 4 && count_edges(graph) == 4);

  CU(cuGraphAddDependencies(graph, &c, &a, NULL, 1));
  CUgraphExec exec = NULL;
  CUDA_GRAPH_INSTANTIATE_PARAMS request = {0};
  REJECTED(cuGraphInstantiateWithParams(&exec, graph, &request));
  CHECK(request.result_out == CUDA_GRAPH_INSTANTIATE_INVALID_STRUCTURE);
  CHECK(among((CUgraphNode[]){a, b, c, side}, 4, request.hErrNode_out));
  CU(cuGraphRemoveDependencies(graph, &c, &a, NULL, 1));
  CU(cuGraphDestroyNode(b));
  CHECK(count_nodes(graph) == 3 && count_edges(graph) == 2);
  CU(cuMemsetD32(word, 0, 1));
  run_graph(graph);
  CHECK(read_word(word) == 1 * 31 + 3);
  CU(cuGraphDestroy(graph));
  CU(cuGraphDestroy(other));
  check_edge_data(word);
}

CASE(graph_clones_and_children_are_copies) {
  start();
  const CUdeviceptr word = device_zeros(4);
  unsigned* seen = pinned_zeros(8);
  CUgraph inner = new_graph(), outer = new_graph(), clone = NULL, embedded = NULL;
  CUgraphNode fold = add_fold(inner, NULL, word, 2);
  CUgraphNode download = add_copy(inner, fold, linear_copy(HOST, ADDRESS(seen), DEVICE, word, 4));
  add_host(inner, download, increment, seen);
  CUgraphNode first = add_fill(outer, NULL, word_fill(word, 1, 1)), child = NULL, synced = NULL;
  CU(cuGraphAddChildGraphNode(&child, outer, &first, 1, inner));
  add_copy(outer, child, linear_copy(DEVICE, word, HOST, ADDRESS(seen), 4));
  CU(cuGraphDestroy(inner));
  CU(cuGraphClone(&clone, outer));
  CU(cuGraphNodeFindInClone(&synced, child, clone));
  CHECK(synced != child && type_of(synced) == CU_GRAPH_NODE_TYPE_GRAPH && count_edges(clone) == 2);

  CU(cuGraphChildGraphNodeGetGraph(child, &embedded));
  CHECK(count_nodes(embedded) == 3 && count_edges(embedded) == 2);
  add_host(embedded, NULL, increment, &seen[1]);
  run_graph(outer);
  CHECK(read_word(word) == 34 && seen[0] == 34 && seen[1] == 1);

  INVALID(cuGraphClone(NULL, outer));
  INVALID(cuGraphNodeFindInClone(&synced, add_empty(outer, NULL), clone));
  INVALID(cuGraphNodeFindInClone(NULL, child, clone));
  INVALID(cuGraphChildGraphNodeGetGraph(first, &embedded));
  INVALID(cuGraphChildGraphNodeGetGraph(child, NULL));
  INVALID(cuGraphAddChildGraphNode(&synced, outer, NULL, 0, NULL));
  REJECTED(cuGraphDestroy(embedded));
  CU(cuGraphDestroy(outer));

  /* An executable outlives its graph, and a launch outlives its executable. */
  CUgraphExec exec = instantiate(clone);
  CU(cuGraphDestroy(clone));
  CUstream stream = new_stream(0);
  seen[0] = 0;
  sem_t* gate = close_gate(stream);
  CU(cuGraphLaunch(exec, stream));
  CU(cuGraphExecDestroy(exec));
  CHECK(seen[0] == 0);
  open_gate(gate);
  CU(cuStreamSynchronize(stream));
  CHECK(read_word(word) == 34 && seen[0] == 34 && seen[1] == 1);
}

CASE(graph_launches_keep_their_order) {
  start();
  const CUdeviceptr word = device_zeros(4);
  CUstream first = new_stream(CU_STREAM_NON_BLOCKING), second = new_stream(CU_STREAM_NON_BLOCKING);
  CUgraph graph = new_graph();
  add_fold(graph, NULL, word, 1);
  CUgraphExec exec = NULL;
  cuuint64_t flags = 0;
  CUDA_GRAPH_INSTANTIATE_PARAMS request = {
      CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD | CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY, first,
      NULL, CUDA_GRAPH_INSTANTIATE_ERROR};
  CU(cuGraphInstantiateWithParams(&exec, graph, &request));
  CU(cuGraphExecGetFlags(exec, &flags));
  CHECK(request.result_out == CUDA_GRAPH_INSTANTIATE_SUCCESS && request.hErrNode_out == NULL);
  CHECK(flags & CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY);
  OBSERVE(flags);
  CU(cuGraphUpload(exec, second));
  CU(cuCtxSynchronize());
  CHECK(read_word(word) == 0);

  /* A launch follows the executable's last one, in whichever stream. */
  sem_t* gate = close_gate(first);
  launch_fold(first, word, 5);
  CU(cuGraphLaunch(exec, first));
  CU(cuGraphLaunch(exec, second));
  launch_fold(second, word, 7);
  EXPECT(CUDA_ERROR_NOT_READY, cuStreamQuery(second));
  open_gate(gate);
  CU(cuStreamSynchronize(second));
  CHECK(read_word(word) == ((5 * 31 + 1) * 31 + 1) * 31 + 7);
  launch_and_wait(exec, CU_STREAM_PER_THREAD);
  CHECK(read_word(word) % 31 == 1);

  INVALID(cuGraphExecGetFlags(exec, NULL));
  CU(cuGraphExecDestroy(exec));
  INVALID(cuGraphExecDestroy(NULL));
  INVALID(cuGraphLaunch(NULL, first));
  INVALID(cuGraphUpload(NULL, first));
  INVALID(cuGraphInstantiate(NULL, graph, 0));
  INVALID(cuGraphInstantiate(&exec, NULL, 0));
  INVALID(cuGraphInstantiate(&exec, graph, 1 << 20));
  INVALID(cuGraphInstantiateWithParams(&exec, graph, NULL));

  request.flags = CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH;
  INVALID(cuGraphInstantiate(&exec, graph,
                             request.flags | CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH));
  CUgraphNode host = add_host(graph, NULL, increment, &flags);
  REJECTED(cuGraphInstantiateWithParams(&exec, graph, &request));
  CHECK(request.result_out == CUDA_GRAPH_INSTANTIATE_NODE_OPERATION_NOT_SUPPORTED);
  CHECK(request.hErrNode_out == host);
  CU(cuGraphDestroy(graph));
}

static void post(void* semaphore) { sem_post(semaphore); }

static bool stays_unposted(sem_t* semaphore) {
  CU(cuCtxSynchronize());
  sleep_ms(5);
  return sem_trywait(semaphore) != 0;
}

CASE(graph_user_objects_end_with_their_last_holder) {
  static sem_t ended;
  start();
  sem_init(&ended, 0, 0);
  const unsigned flag = CU_USER_OBJECT_NO_DESTRUCTOR_SYNC;
  CUuserObject object = NULL;
  INVALID(cuUserObjectCreate(NULL, &ended, post, 1, flag));
  INVALID(cuUserObjectCreate(&object, &ended, NULL, 1, flag));
  INVALID(cuUserObjectCreate(&object, &ended, post, 0, flag));
  INVALID(cuUserObjectCreate(&object, &ended, post, 1, 0));
  CU(cuUserObjectCreate(&object, &ended, post, 2, flag));
  INVALID(cuUserObjectRetain(object, 0));
  INVALID(cuUserObjectRelease(object, 1U << 31));
  INVALID(cuUserObjectRetain(NULL, 1));
  CU(cuUserObjectRetain(object, 3));
  CU(cuUserObjectRelease(object, 4));
  CHECK(stays_unposted(&ended));
  CU(cuUserObjectRelease(object, 1));
  CHECK(sem_wait(&ended) == 0);

  CUgraph graph = new_graph(), clone = NULL;
  add_fold(graph, NULL, device_zeros(4), 1);
  CU(cuUserObjectCreate(&object, &ended, post, 1, flag));
  INVALID(cuGraphRetainUserObject(graph, object, 0, 0));
  INVALID(cuGraphRetainUserObject(graph, object, 1, 2));
  INVALID(cuGraphReleaseUserObject(NULL, object, 1));
  CU(cuGraphRetainUserObject(graph, object, 2, 0));
  CU(cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
  CU(cuGraphReleaseUserObject(graph, object, 2));
  CU(cuGraphClone(&clone, graph));
  CU(cuGraphDestroy(graph));
  CUgraphExec exec = instantiate(clone);
  CU(cuGraphDestroy(clone));
  CHECK(stays_unposted(&ended));
  sem_t* gate = close_gate(NULL);
  CU(cuGraphLaunch(exec, NULL));
  CU(cuGraphExecDestroy(exec));
  sleep_ms(5);
  CHECK(sem_trywait(&ended) != 0);
  open_gate(gate);
  CU(cuCtxSynchronize());
  CHECK(sem_wait(&ended) == 0 && stays_unposted(&ended));
}
