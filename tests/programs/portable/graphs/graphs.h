/* Short ways to build and run graphs. Where a function takes `after`, null means no dependency. */
#pragma once

#include "../../harness.h"

#define HOST CU_MEMORYTYPE_HOST
#define DEVICE CU_MEMORYTYPE_DEVICE
#define UNIFIED CU_MEMORYTYPE_UNIFIED
#define ADDRESS(pointer) ((CUdeviceptr)(uintptr_t)(pointer))
#define INVALID(call) EXPECT(CUDA_ERROR_INVALID_VALUE, call)

CUgraph new_graph(void);
CUgraphExec instantiate(CUgraph graph);
void launch_and_wait(CUgraphExec exec, CUstream stream);
/* Instantiates the graph, and runs it once. */
void run_graph(CUgraph graph);

void begin_capture(CUstream stream);
CUgraph end_capture(CUstream stream);
CUstreamCaptureStatus capture_status(CUstream stream);
/* Makes `follower` wait for what is in `leader` now. */
void follow(CUstream follower, CUstream leader);

size_t count_nodes(CUgraph graph);
size_t count_edges(CUgraph graph);
CUgraphNodeType type_of(CUgraphNode node);

CUDA_MEMCPY3D linear_copy(CUmemorytype to_type, CUdeviceptr to, CUmemorytype from_type,
                          CUdeviceptr from, size_t size);
CUDA_MEMSET_NODE_PARAMS word_fill(CUdeviceptr address, unsigned value, size_t count);
CUDA_KERNEL_NODE_PARAMS one_thread_of(CUfunction function, void** arguments);

CUgraphNode add_empty(CUgraph graph, CUgraphNode after);
CUgraphNode add_kernel(CUgraph graph, CUgraphNode after, CUfunction function, void** arguments);
CUgraphNode add_fold(CUgraph graph, CUgraphNode after, CUdeviceptr word, unsigned value);
CUgraphNode add_copy(CUgraph graph, CUgraphNode after, CUDA_MEMCPY3D copy);
CUgraphNode add_fill(CUgraph graph, CUgraphNode after, CUDA_MEMSET_NODE_PARAMS fill);
CUgraphNode add_host(CUgraph graph, CUgraphNode after, CUhostFn function, void* data);

/* A host function that adds one to a word. */
void increment(void* word);

CUstreamBatchMemOpParams memory_operation(CUstreamBatchMemOpType type, CUdeviceptr address,
                                          cuuint64_t value);
/* Pinned memory that kernels may use, at the same address. */
unsigned* mapped_zeros(size_t size);
