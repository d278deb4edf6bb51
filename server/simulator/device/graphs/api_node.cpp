// The calls for each type of node, as forms of those that take a CUgraphNodeParams.
#include <cstring>
#include <optional>

#include "server/simulator/device/graphs/graph.hpp"

using namespace rgpu::cpu;

namespace {

// Empty where the program passed null.
using Given = std::optional<CUgraphNodeParams>;

// A type's own structure begins as its member of the union does, and may lack the last fields.
template <class Typed>
Given widen(CUgraphNodeType type, const Typed* typed) {
  if (typed == nullptr) return {};
  CUgraphNodeParams parameters = parameters_of_type(type);
  std::memcpy(&parameters.reserved1, typed, sizeof *typed);
  return parameters;
}

template <class Typed>
CUresult get(CUgraphNode handle, CUgraphNodeType type, Typed* typed) {
  return api([&](Call&) {
    std::memcpy(&out(typed), &node_of(handle, type).operation->parameters.reserved1, sizeof *typed);
  });
}

static_assert(sizeof(CUDA_KERNEL_NODE_PARAMS_v1) == offsetof(CUDA_KERNEL_NODE_PARAMS_v3, kern));
static_assert(sizeof(CUDA_KERNEL_NODE_PARAMS_v2) == sizeof(CUDA_KERNEL_NODE_PARAMS_v3));
static_assert(sizeof(CUDA_MEMSET_NODE_PARAMS) == offsetof(CUDA_MEMSET_NODE_PARAMS_v2, ctx));

Given copy_node(const CUDA_MEMCPY3D* copy, CUcontext context) {
  if (copy == nullptr) return {};
  CUgraphNodeParams parameters = parameters_of_type(CU_GRAPH_NODE_TYPE_MEMCPY);
  parameters.memcpy.copyParams = *copy;
  parameters.memcpy.copyCtx = context;
  return parameters;
}

Given fill_node(const CUDA_MEMSET_NODE_PARAMS* fill, CUcontext context) {
  Given given = widen(CU_GRAPH_NODE_TYPE_MEMSET, fill);
  if (given) given->memset.ctx = context;
  return given;
}

template <class Handle>
Given handle_node(CUgraphNodeType type, Handle handle) {
  const auto bits = reinterpret_cast<std::uintptr_t>(handle);
  return widen(type, &bits);
}

CUresult add(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, std::size_t count,
             Given given) {
  return cuGraphAddNode(node, graph, after, count, given ? &*given : nullptr);
}

CUresult set(CUgraphNode node, Given given) {
  return cuGraphNodeSetParams(node, given ? &*given : nullptr);
}

CUresult update(CUgraphExec exec, CUgraphNode node, Given given) {
  return cuGraphExecNodeSetParams(exec, node, given ? &*given : nullptr);
}

// These setters name no context, so the node keeps its own.
CUresult set_in_own_context(CUgraphNode handle, Given given) {
  return api([&](Call& call) {
    require(given.has_value());
    Node& node = node_of(handle, given->type);
    (given->type == CU_GRAPH_NODE_TYPE_MEMCPY ? given->memcpy.copyCtx : given->memset.ctx) =
        reinterpret_cast<CUcontext>(node.operation->context.get());
    set_parameters(call, node, *given);
  });
}

CUresult get_event(CUgraphNode handle, CUgraphNodeType type, CUevent* event) {
  return api([&](Call&) {
    out(event) = reinterpret_cast<CUevent>(node_of(handle, type).operation->event.get());
  });
}

}  // namespace

CUresult cuGraphAddNode_v2(CUgraphNode* node, CUgraph handle, const CUgraphNode* after,
                           const CUgraphEdgeData* data, std::size_t count,
                           CUgraphNodeParams* parameters) {
  return api([&](Call& call) {
    Graph& graph = graph_of(handle);
    require(node != nullptr);
    *node =
        handle_of(add_node(call, graph, edges_from(graph, after, data, count), out(parameters)));
  });
}

CUresult cuGraphAddNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                        std::size_t count, CUgraphNodeParams* parameters) {
  return cuGraphAddNode_v2(node, graph, after, nullptr, count, parameters);
}

CUresult cuGraphNodeSetParams(CUgraphNode node, CUgraphNodeParams* parameters) {
  return api([&](Call& call) { set_parameters(call, node_of(node), out(parameters)); });
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define RGPU_NODE_CALLS(Name, version, type, Typed)                                      \
  CUresult cuGraphAdd##Name##Node##version(CUgraphNode* node, CUgraph graph,             \
                                           const CUgraphNode* after, std::size_t count,  \
                                           const Typed* typed) {                         \
    return add(node, graph, after, count, widen(type, typed));                           \
  }                                                                                      \
  CUresult cuGraph##Name##NodeGetParams##version(CUgraphNode node, Typed* typed) {       \
    return get(node, type, typed);                                                       \
  }                                                                                      \
  CUresult cuGraph##Name##NodeSetParams##version(CUgraphNode node, const Typed* typed) { \
    return set(node, widen(type, typed));                                                \
  }                                                                                      \
  CUresult cuGraphExec##Name##NodeSetParams##version(CUgraphExec exec, CUgraphNode node, \
                                                     const Typed* typed) {               \
    return update(exec, node, widen(type, typed));                                       \
  }

#define RGPU_EVENT_NODE_CALLS(Name, type)                                                       \
  CUresult cuGraphAdd##Name##Node(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,   \
                                  std::size_t count, CUevent event) {                           \
    return add(node, graph, after, count, handle_node(type, event));                            \
  }                                                                                             \
  CUresult cuGraph##Name##NodeGetEvent(CUgraphNode node, CUevent* event) {                      \
    return get_event(node, type, event);                                                        \
  }                                                                                             \
  CUresult cuGraph##Name##NodeSetEvent(CUgraphNode node, CUevent event) {                       \
    return set(node, handle_node(type, event));                                                 \
  }                                                                                             \
  CUresult cuGraphExec##Name##NodeSetEvent(CUgraphExec exec, CUgraphNode node, CUevent event) { \
    return update(exec, node, handle_node(type, event));                                        \
  }

#define RGPU_TRANSFER_NODE_CALLS(Name, widened, Typed)                                        \
  CUresult cuGraphAdd##Name##Node(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, \
                                  std::size_t count, const Typed* typed, CUcontext context) { \
    return add(node, graph, after, count, widened(typed, context));                           \
  }                                                                                           \
  CUresult cuGraph##Name##NodeSetParams(CUgraphNode node, const Typed* typed) {               \
    return set_in_own_context(node, widened(typed, nullptr));                                 \
  }                                                                                           \
  CUresult cuGraphExec##Name##NodeSetParams(CUgraphExec exec, CUgraphNode node,               \
                                            const Typed* typed, CUcontext context) {          \
    return update(exec, node, widened(typed, context));                                       \
  }
// NOLINTEND(bugprone-macro-parentheses)

RGPU_NODE_CALLS(Kernel, , CU_GRAPH_NODE_TYPE_KERNEL, CUDA_KERNEL_NODE_PARAMS_v1)
RGPU_NODE_CALLS(Kernel, _v2, CU_GRAPH_NODE_TYPE_KERNEL, CUDA_KERNEL_NODE_PARAMS_v2)
RGPU_NODE_CALLS(Host, , CU_GRAPH_NODE_TYPE_HOST, CUDA_HOST_NODE_PARAMS)
RGPU_NODE_CALLS(BatchMemOp, , CU_GRAPH_NODE_TYPE_BATCH_MEM_OP, CUDA_BATCH_MEM_OP_NODE_PARAMS)
RGPU_EVENT_NODE_CALLS(EventRecord, CU_GRAPH_NODE_TYPE_EVENT_RECORD)
RGPU_EVENT_NODE_CALLS(EventWait, CU_GRAPH_NODE_TYPE_WAIT_EVENT)
RGPU_TRANSFER_NODE_CALLS(Memcpy, copy_node, CUDA_MEMCPY3D)
RGPU_TRANSFER_NODE_CALLS(Memset, fill_node, CUDA_MEMSET_NODE_PARAMS)

CUresult cuGraphMemcpyNodeGetParams(CUgraphNode node, CUDA_MEMCPY3D* copy) {
  return api([&](Call&) {
    out(copy) = node_of(node, CU_GRAPH_NODE_TYPE_MEMCPY).operation->parameters.memcpy.copyParams;
  });
}

CUresult cuGraphMemsetNodeGetParams(CUgraphNode node, CUDA_MEMSET_NODE_PARAMS* fill) {
  return get(node, CU_GRAPH_NODE_TYPE_MEMSET, fill);
}

CUresult cuGraphAddEmptyNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                             std::size_t count) {
  return add(node, graph, after, count, parameters_of_type(CU_GRAPH_NODE_TYPE_EMPTY));
}

CUresult cuGraphAddChildGraphNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                                  std::size_t count, CUgraph child) {
  return add(node, graph, after, count, handle_node(CU_GRAPH_NODE_TYPE_GRAPH, child));
}

CUresult cuGraphChildGraphNodeGetGraph(CUgraphNode node, CUgraph* child) {
  return api([&](Call&) { out(child) = node_of(node, CU_GRAPH_NODE_TYPE_GRAPH).child_handles[0]; });
}

CUresult cuGraphExecChildGraphNodeSetParams(CUgraphExec exec, CUgraphNode node, CUgraph child) {
  return update(exec, node, handle_node(CU_GRAPH_NODE_TYPE_GRAPH, child));
}

CUresult cuGraphAddMemAllocNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                                std::size_t count, CUDA_MEM_ALLOC_NODE_PARAMS* alloc) {
  Given given = widen(CU_GRAPH_NODE_TYPE_MEM_ALLOC, alloc);
  const CUresult result = cuGraphAddNode(node, graph, after, count, given ? &*given : nullptr);
  if (result == CUDA_SUCCESS && given) alloc->dptr = given->alloc.dptr;
  return result;
}

CUresult cuGraphMemAllocNodeGetParams(CUgraphNode node, CUDA_MEM_ALLOC_NODE_PARAMS* alloc) {
  return get(node, CU_GRAPH_NODE_TYPE_MEM_ALLOC, alloc);
}

CUresult cuGraphAddMemFreeNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                               std::size_t count, CUdeviceptr address) {
  return add(node, graph, after, count, widen(CU_GRAPH_NODE_TYPE_MEM_FREE, &address));
}

CUresult cuGraphMemFreeNodeGetParams(CUgraphNode node, CUdeviceptr* address) {
  return get(node, CU_GRAPH_NODE_TYPE_MEM_FREE, address);
}
