/* The memory that graphs use: the host's, which each launch reads and writes anew, and their own.
 */

#include "graphs.h"

enum { WORDS = 5000, SIZE = WORDS * sizeof(unsigned) };

static void triple(void* buffer) {
  unsigned* words = buffer;
  for (unsigned i = 0; i < WORDS; i++) words[i] *= 3;
}

static void set_all(unsigned* words, unsigned first) {
  for (unsigned i = 0; i < WORDS; i++) words[i] = first + i;
}

static bool is_series(const unsigned* words, unsigned first, unsigned step) {
  for (unsigned i = 0; i < WORDS; i++) {
    if (words[i] != first + step * i) return false;
  }
  return true;
}

static void check_round_trips(unsigned* in, unsigned* middle, unsigned* out, bool is_pinned) {
  const CUdeviceptr device = device_zeros(SIZE), other = device_zeros(SIZE);
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  CUgraph graph = new_graph();
  CUgraphNode last = add_copy(graph, NULL, linear_copy(DEVICE, device, HOST, ADDRESS(in), SIZE));
  last = add_copy(graph, last, linear_copy(HOST, ADDRESS(middle), DEVICE, device, SIZE));
  last = add_host(graph, last, triple, middle);
  last = add_copy(graph, last, linear_copy(UNIFIED, other, UNIFIED, ADDRESS(middle), SIZE));
  last = add_copy(graph, last, linear_copy(HOST, ADDRESS(middle), DEVICE, other, SIZE));
  add_copy(graph, last, linear_copy(HOST, ADDRESS(out), HOST, ADDRESS(middle), SIZE));
  CUgraphExec exec = instantiate(graph);
  for (unsigned round = 1; round <= 3; round++) {
    set_all(in, round);
    launch_and_wait(exec, stream);
    CHECK(is_series(out, 3 * round, 3) && is_series(middle, 3 * round, 3));
  }

  /* The source is read when the node runs. With pageable memory the launch may wait for that. */
  sem_t* gate = close_gate(stream);
  if (!is_pinned) open_gate(gate);
  CU(cuLaunchHostFunc(stream, triple, in));
  CU(cuGraphLaunch(exec, stream));
  CU(cuLaunchHostFunc(stream, triple, in));
  CU(cuGraphLaunch(exec, stream));
  CHECK(!is_pinned || is_series(out, 9, 3));
  open_gate(gate);
  CU(cuStreamSynchronize(stream));
  CHECK(is_series(out, 81, 27));
  CU(cuGraphExecDestroy(exec));
  CU(cuGraphDestroy(graph));
}

static void check_graphs_between_copies(void) {
  unsigned *in = pinned_zeros(SIZE), *out = pinned_zeros(SIZE + 8);
  const CUdeviceptr device = device_zeros(SIZE), outside = device_zeros(SIZE);
  CUstream stream = new_stream(CU_STREAM_NON_BLOCKING), later = new_stream(CU_STREAM_NON_BLOCKING);
  begin_capture(stream);
  CU(cuMemcpyHtoDAsync(device, in, SIZE, stream));
  launch_add(stream, device, WORDS, 100);
  CU(cuMemcpyDtoHAsync(out, device, SIZE, stream));
  CUgraph graph = end_capture(stream);
  CUgraphExec exec = instantiate(graph);
  CU(cuMemsetD32(outside, 1, WORDS));
  CU(cuCtxSynchronize());
  sem_t* gate = close_gate(stream);
  for (int round = 0; round < 3; round++) {
    CU(cuMemcpyDtoHAsync(in, outside, SIZE, stream));
    CU(cuGraphLaunch(exec, stream));
    follow(later, stream);
    CU(cuMemcpyHtoDAsync(outside, out, SIZE, later));
    follow(stream, later);
  }
  open_gate(gate);
  CU(cuStreamSynchronize(later));
  CHECK(is_series(out, 301, 0) && read_word(outside + SIZE - 4) == 301);
  CU(cuGraphExecDestroy(exec));
  CU(cuGraphDestroy(graph));

  /* Operands that overlap in part, and a neighbour that only the host writes. */
  set_all(in, 0);
  begin_capture(stream);
  CU(cuMemcpyHtoDAsync(device, in, SIZE, stream));
  CU(cuMemcpyDtoHAsync(in + 10, device, 20 * sizeof *in, stream));
  CU(cuMemcpyHtoDAsync(outside, in + 5, 10 * sizeof *in, stream));
  CU(cuMemcpyDtoHAsync(out, outside, 10 * sizeof *in, stream));
  CU(cuMemcpyDtoHAsync(out + 11, outside, sizeof *in, stream));
  graph = end_capture(stream);
  out[10] = 77;
  run_graph(graph);
  CHECK(memcmp(out, (unsigned[]){5, 6, 7, 8, 9, 0, 1, 2, 3, 4, 77, 5}, 12 * sizeof *out) == 0);
  CHECK(in[9] == 9 && in[29] == 19 && in[30] == 30);
  CU(cuGraphDestroy(graph));
}

static void check_large_and_array_copies(void) {
  enum { LARGE = 5 * MIB + 12, SIDE = 16 };
  char *from = pinned_zeros(LARGE), *to = calloc(LARGE, 1);
  const CUdeviceptr device = device_zeros(LARGE);
  CUarray array = NULL;
  CU(cuArrayCreate(&array, &(CUDA_ARRAY_DESCRIPTOR){SIDE, SIDE, CU_AD_FORMAT_UNSIGNED_INT8, 1}));
  CUDA_MEMCPY3D in = linear_copy(CU_MEMORYTYPE_ARRAY, 0, HOST, ADDRESS(from), SIDE);
  CUDA_MEMCPY3D out = linear_copy(HOST, ADDRESS(to), CU_MEMORYTYPE_ARRAY, 0, SIDE), seen = {0};
  in.dstArray = out.srcArray = array;
  in.Height = in.srcHeight = out.Height = out.dstHeight = SIDE;
  in.srcPitch = out.dstPitch = 2 * SIDE;
  CUgraph graph = new_graph();
  CUgraphNode last = add_copy(graph, NULL, linear_copy(DEVICE, device, HOST, ADDRESS(from), LARGE));
  last = add_copy(graph, last, linear_copy(HOST, ADDRESS(to), DEVICE, device, LARGE));
  last = add_copy(graph, add_copy(graph, last, in), out);
  CU(cuGraphMemcpyNodeGetParams(last, &seen));
  CHECK(seen.srcMemoryType == CU_MEMORYTYPE_ARRAY && seen.srcArray == array && seen.dstHost == to);
  CUgraphExec exec = instantiate(graph);
  for (unsigned seed = 1; seed <= 2; seed++) {
    fill(from, LARGE, seed);
    launch_and_wait(exec, NULL);
    CHECK(memcmp(from, to, LARGE) == 0);
  }
  CU(cuGraphExecDestroy(exec));
  CU(cuGraphDestroy(graph));
  CU(cuArrayDestroy(array));
  free(to);
}

CASE(graph_copies_use_host_memory_at_each_launch) {
  static unsigned pageable[3][WORDS];
  start();
  check_round_trips(pinned_zeros(SIZE), pinned_zeros(SIZE), pinned_zeros(SIZE), true);
  check_round_trips(pageable[0], pageable[1], pageable[2], false);
  check_graphs_between_copies();
  check_large_and_array_copies();
}

static void check_kernels_on(unsigned* shared, bool is_managed) {
  const CUdeviceptr device = device_zeros(SIZE);
  unsigned* out = pinned_zeros(SIZE);
  CUstream stream = new_stream(0);
  begin_capture(stream);
  launch_add(stream, ADDRESS(shared), WORDS, 1);
  CU(cuLaunchHostFunc(stream, triple, shared));
  launch_add(stream, ADDRESS(shared), WORDS, 2);
  CU(cuMemcpyDtoDAsync(device, ADDRESS(shared), SIZE, stream));
  CU(cuMemcpyDtoHAsync(out, device, SIZE, stream));
  if (!is_managed) CU(cuMemcpyDtoHAsync(shared, device, SIZE, stream));
  launch_add(stream, ADDRESS(shared), WORDS, 4);
  CUgraph graph = end_capture(stream);
  CUgraphExec exec = instantiate(graph);
  for (unsigned round = 0; round < 3; round++) {
    set_all(shared, round);
    launch_and_wait(exec, stream);
    CHECK(is_series(out, (round + 1) * 3 + 2, 3) && is_series(shared, (round + 1) * 3 + 6, 3));
  }
  CU(cuGraphExecDestroy(exec));
  CU(cuGraphDestroy(graph));
}

CASE(graph_kernels_share_memory_with_the_host) {
  start();
  check_kernels_on(mapped_zeros(SIZE), false);
  check_kernels_on(pinned_zeros(SIZE), false);
  CUdeviceptr managed = 0;
  CU(cuMemAllocManaged(&managed, SIZE, CU_MEM_ATTACH_GLOBAL));
  check_kernels_on((unsigned*)managed, true);

  /* Pinned memory that a node names only in an update, or as the target of a fill. */
  unsigned value = 5, *late = pinned_zeros(4), *filled = pinned_zeros(8);
  CUgraph graph = new_graph();
  CUgraphNode node = add_fold(graph, NULL, managed, 1);
  add_fill(graph, NULL, word_fill(ADDRESS(filled), 8, 1));
  CUgraphExec exec = instantiate(graph);
  const CUDA_KERNEL_NODE_PARAMS launch = one_thread_of(kernel("fold"), (void*[]){&late, &value});
  CU(cuGraphExecKernelNodeSetParams(exec, node, &launch));
  *late = filled[1] = 2;
  launch_and_wait(exec, NULL);
  CHECK(*late == 2 * 31 + 5 && filled[0] == 8 && filled[1] == 2);
  CU(cuGraphExecDestroy(exec));
  CU(cuGraphDestroy(graph));
}

static CUDA_MEM_ALLOC_NODE_PARAMS allocation_of(size_t size) {
  return (CUDA_MEM_ALLOC_NODE_PARAMS){
      .poolProps = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                    .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE}},
      .bytesize = size};
}

static cuuint64_t graph_memory(CUgraphMem_attribute attribute) {
  cuuint64_t bytes = ~0ULL;
  CU(cuDeviceGetGraphMemAttribute(0, attribute, &bytes));
  return bytes;
}

static void check_memory_that_outlives_a_launch(CUstream stream) {
  CUgraph graph = new_graph(), freeing = new_graph(), clone = NULL;
  CUDA_MEM_ALLOC_NODE_PARAMS given = allocation_of(MIB), seen = {0};
  CUgraphNode allocation = NULL, node = NULL;
  CU(cuGraphAddMemAllocNode(&allocation, graph, NULL, 0, &given));
  CUgraphNode fill = add_fill(graph, allocation, word_fill(given.dptr, 6, MIB / 4));
  CU(cuGraphMemAllocNodeGetParams(allocation, &seen));
  CHECK(seen.dptr == given.dptr && seen.bytesize == MIB && seen.accessDescCount == 0);
  CHECK(seen.poolProps.location.type == CU_MEM_LOCATION_TYPE_DEVICE);
  CUgraphExec exec = instantiate(graph), second = NULL;
  launch_and_wait(exec, stream);
  CHECK(read_word(given.dptr + MIB - 4) == 6);
  CHECK(graph_memory(CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT) >= MIB);
  INVALID(cuGraphLaunch(exec, stream));
  CU(cuMemFreeAsync(given.dptr, stream));
  launch_and_wait(exec, stream);
  CU(cuMemFree(given.dptr));

  CUdeviceptr freed = 0;
  CU(cuGraphAddMemFreeNode(&node, freeing, NULL, 0, given.dptr));
  CU(cuGraphMemFreeNodeGetParams(node, &freed));
  CHECK(freed == given.dptr && type_of(node) == CU_GRAPH_NODE_TYPE_MEM_FREE);
  launch_and_wait(exec, stream);
  run_graph(freeing);
  INVALID(cuGraphMemFreeNodeGetParams(allocation, &freed));
  INVALID(cuGraphMemAllocNodeGetParams(allocation, NULL));
  INVALID(cuGraphAddMemFreeNode(&node, freeing, NULL, 0, given.dptr));
  INVALID(cuGraphAddMemFreeNode(&node, graph, &fill, 1, given.dptr));
  INVALID(cuGraphAddMemFreeNode(&node, freeing, NULL, 0, device_zeros(4)));
  REJECTED(cuGraphInstantiate(&second, graph, 0));
  REJECTED(cuGraphClone(&clone, graph));
  REJECTED(cuGraphDestroyNode(fill));
  REJECTED(cuGraphRemoveDependencies(graph, &allocation, &fill, NULL, 1));
  REJECTED(cuGraphAddChildGraphNode(&node, freeing, NULL, 0, graph));
  seen = allocation_of(0);
  INVALID(cuGraphAddMemAllocNode(&node, graph, NULL, 0, &seen));
  INVALID(cuGraphAddMemAllocNode(&node, graph, NULL, 0, NULL));
  CU(cuGraphExecDestroy(exec));

  CU(cuGraphInstantiate(&exec, graph, CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH));
  CU(cuGraphLaunch(exec, stream));
  CU(cuGraphLaunch(exec, stream));
  CU(cuGraphExecDestroy(exec));
  CU(cuGraphDestroy(graph));
  CU(cuGraphDestroy(freeing));
  launch_fold(stream, given.dptr, 1);
  CHECK(read_word(given.dptr) == 6 * 31 + 1);
  launch_fold(stream, given.dptr, 1);
  CU(cuMemFreeAsync(given.dptr, stream));
  CU(cuCtxSynchronize());
}

CASE(graph_allocations_come_and_go) {
  start();
  CUstream stream = new_stream(0);
  unsigned* seen = pinned_zeros(4);
  CUdeviceptr scratch = 0;
  begin_capture(stream);
  CU(cuMemAllocAsync(&scratch, 64, stream));
  CU(cuMemcpyHtoDAsync(scratch, seen, 4, stream));
  launch_fold(stream, scratch, 2);
  CU(cuMemcpyDtoHAsync(seen, scratch, 4, stream));
  CU(cuMemFreeAsync(scratch, stream));
  CUgraphNodeParams child = {.type = CU_GRAPH_NODE_TYPE_GRAPH};
  child.graph.graph = end_capture(stream);
  child.graph.ownership = CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE;
  CUgraphNode node = NULL;
  CU(cuGraphGetRootNodes(child.graph.graph, &node, &(size_t){1}));
  CHECK(type_of(node) == CU_GRAPH_NODE_TYPE_MEM_ALLOC && count_nodes(child.graph.graph) == 5);
  CUgraph graph = new_graph();
  CU(cuGraphAddNode(&node, graph, NULL, NULL, 0, &child));
  REJECTED(cuGraphDestroy(child.graph.graph));
  CUgraphExec exec = instantiate(graph);
  CU(cuGraphLaunch(exec, stream));
  launch_and_wait(exec, stream);
  CHECK(*seen == 2 * 31 + 2);
  CU(cuGraphExecDestroy(exec));
  CU(cuGraphDestroy(graph));
  check_memory_that_outlives_a_launch(stream);

  cuuint64_t bytes = 1;
  CHECK(graph_memory(CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT) >= MIB);
  CU(cuDeviceGraphMemTrim(0));
  CHECK(graph_memory(CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT) == 0);
  const CUgraphMem_attribute marks[] = {CU_GRAPH_MEM_ATTR_USED_MEM_HIGH,
                                        CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH};
  for (size_t i = 0; i < COUNT(marks); i++) {
    CHECK(graph_memory(marks[i]) >= MIB);
    REJECTED(cuDeviceSetGraphMemAttribute(0, marks[i], &bytes));
    CU(cuDeviceSetGraphMemAttribute(0, marks[i], &(cuuint64_t){0}));
    CHECK(graph_memory(marks[i]) == 0);
  }
  EXPECT(CUDA_ERROR_INVALID_DEVICE, cuDeviceGraphMemTrim(99));
  EXPECT(CUDA_ERROR_INVALID_DEVICE, cuDeviceGetGraphMemAttribute(99, marks[0], &bytes));
  REJECTED(cuDeviceGetGraphMemAttribute(0, 99, &bytes));
  REJECTED(cuDeviceGetGraphMemAttribute(0, marks[0], NULL));
  REJECTED(cuDeviceSetGraphMemAttribute(0, CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT, &(cuuint64_t){0}));
}
