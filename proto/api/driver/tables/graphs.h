/* Calls that exist only on the wire. graphs.txt numbers them. */
#pragma once

#include "proto/api/driver/tables/kernels.h"

/* What the client must know to launch a graph. rgpuGraphOperand values follow it. */
struct rgpuGraphFacts {
  cuuint64_t calls_host;
  cuuint64_t waits;     /* for an event or a word of memory */
  cuuint64_t allocates; /* or frees, so that a launch can fail after one that did not */
  cuuint64_t nodes;     /* of the outermost graph */
};

/* Pageable memory of the client's that a node copies, itself or in its child graph. */
struct rgpuGraphOperand {
  cuuint64_t node;
  cuuint64_t address;
  cuuint64_t size;
};

/* Why an instantiation or an update failed. */
struct rgpuGraphVerdict {
  cuuint64_t result;
  cuuint64_t node;
  cuuint64_t from_node;
};

struct rgpuDependency {
  cuuint64_t node;
  CUgraphEdgeData edge;
};
static_assert(sizeof(rgpuGraphFacts) == 32 && sizeof(rgpuGraphOperand) == 24 &&
              sizeof(rgpuGraphVerdict) == 24 && sizeof(rgpuDependency) == 16);

enum rgpuInstantiation { RGPU_WITH_FLAGS = 0, RGPU_WITH_PARAMETERS = 1, RGPU_WITH_LOG = 2 };

/* proto/api/driver/graph_node.hpp describes `parameters`. `made` has an allocation's address, or
 * the names of a conditional node's graphs. */
CUresult rgpuAddNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies,
                     const CUgraphEdgeData* edges, size_t count, rgpuBytes parameters,
                     rgpuBytes* made);
CUresult rgpuGetNode(CUgraphNode node, CUgraphNodeType type, rgpuBytes* parameters);
CUresult rgpuSetNode(CUgraphNode node, rgpuBytes parameters);

/* Each `facts` is an rgpuGraphFacts: of this node alone, or of the whole graph. */
CUresult rgpuSetExecNode(CUgraphExec exec, CUgraphNode node, rgpuBytes parameters,
                         rgpuBytes* facts);
CUresult rgpuInstantiate(CUgraphExec* exec, CUgraph graph, rgpuInstantiation form, cuuint64_t flags,
                         CUstream upload_stream, rgpuBytes* verdict, rgpuBytes* log,
                         rgpuBytes* facts);
CUresult rgpuUpdateExec(CUgraphExec exec, CUgraph graph, rgpuBytes* verdict, rgpuBytes* facts);

/* With a ticket other than 0 a stream callback follows the graph, and until then the worker sends
 * the changes to the operands. */
CUresult rgpuLaunchGraph(CUgraphExec exec, CUstream stream, rgpuTicket ticket,
                         const rgpuGraphOperand* operands, size_t count);

CUresult rgpuGetNodeAttribute(CUgraphNode node, rgpuLaunchAttribute* attribute);
CUresult rgpuSetNodeAttribute(CUgraphNode node, rgpuLaunchAttribute attribute);

/* The text is left for rgpuFetch. */
CUresult rgpuDescribeGraph(size_t* size, CUgraph graph, unsigned flags);

CUresult rgpuGetGraphMemory(cuuint64_t* value, CUdevice device, CUgraphMem_attribute attribute);
CUresult rgpuSetGraphMemory(cuuint64_t value, CUdevice device, CUgraphMem_attribute attribute);

/* Each `function` is the ticket of one that the client keeps. */
CUresult rgpuCreateUserObject(CUuserObject* object, cuuint64_t function, unsigned references,
                              unsigned flags);
CUresult rgpuCaptureHostCall(CUstream stream, cuuint64_t function);

/* Without `graph`, the driver makes one. The program knows the capture by `id`. Those
 * with an id below `oldest` have ended. */
CUresult rgpuBeginCapture(CUstream stream, CUgraph graph, const CUgraphNode* dependencies,
                          const CUgraphEdgeData* edges, size_t count, CUstreamCaptureMode mode,
                          cuuint64_t id, cuuint64_t oldest);

/* For a capture whose graph has no handle id yet. */
CUresult rgpuEndCapture(CUstream stream, CUgraph* graph);
CUresult rgpuSetCaptureMode(CUstreamCaptureMode mode);

/* `dependencies` is an array of rgpuDependency. `detail` is 0 for none of them, 1 for their nodes,
 * and 2 for their edges too. */
CUresult rgpuGetCapture(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id,
                        CUgraph* graph, int detail, rgpuBytes* dependencies);

/* The driver has destroyed the graph of a capture that failed. */
CUresult rgpuForgetGraph(CUgraph graph);

/* Fails, and spoils the capture, as pinning memory on this thread would. */
CUresult rgpuProbeCapture();
