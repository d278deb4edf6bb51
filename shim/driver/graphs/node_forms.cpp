// The calls for each type of node, and their older versions, as forms of those in nodes.hpp.

#include "generated/graphs/shim_calls.hpp"
#include "shim/driver/graphs/nodes.hpp"
#include "shim/driver/kernels/attributes.hpp"

namespace rgpu::shim {
namespace {

// No call takes this type, so it stands for parameters that are missing.
constexpr auto kNoType = static_cast<CUgraphNodeType>(15);

CUgraphNodeParams blank(CUgraphNodeType type) {
  CUgraphNodeParams node;
  std::memset(&node, 0, sizeof node);
  node.type = type;
  return node;
}

// Each older struct is the start of the one in the union, which all begin at the same place.
template <class Older>
CUgraphNodeParams widened(CUgraphNodeType type, const Older* given) {
  CUgraphNodeParams node = blank(given != nullptr ? type : kNoType);
  if (given != nullptr) std::memcpy(node.reserved1, given, sizeof(Older[1]));
  return node;
}

template <class Older>
CUresult get(Call& call, CUgraphNode handle, CUgraphNodeType type, Older* out) {
  CUgraphNodeParams node = blank(type);
  if (out == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (const CUresult result = get_node(call, handle, node)) return result;
  std::memcpy(out, node.reserved1, sizeof *out);
  return CUDA_SUCCESS;
}

CUgraphNodeParams copy_node(const CUDA_MEMCPY3D* given, CUcontext context) {
  CUgraphNodeParams node = blank(given != nullptr ? CU_GRAPH_NODE_TYPE_MEMCPY : kNoType);
  if (given != nullptr) node.memcpy.copyParams = *given;
  node.memcpy.copyCtx = context;
  return node;
}

CUgraphNodeParams memset_node(const CUDA_MEMSET_NODE_PARAMS* given, CUcontext context) {
  CUgraphNodeParams node = widened(CU_GRAPH_NODE_TYPE_MEMSET, given);
  node.memset.ctx = context;
  return node;
}

CUcontext current(const Call& call) { return as_handle<CUcontext>(call.context_id()); }

CUresult add(Call& call, const Placement& placement, CUgraphNodeParams node) {
  return add_node(call, placement, node);
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names
#define RGPU_PLACEMENT \
  CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies, size_t count

// `Given` is how the calls take the parameters, and `pointer` points at them.
#define RGPU_NODE_CALLS(add_call, set_call, exec_call, type, Given, pointer)                 \
  CUresult by_hand::add_call(Call& call, RGPU_PLACEMENT, Given given) {                      \
    return add(call, {node, graph, dependencies, count}, widened(type, pointer));            \
  }                                                                                          \
  CUresult by_hand::set_call(Call& call, CUgraphNode node, Given given) {                    \
    return set_node(call, node, widened(type, pointer));                                     \
  }                                                                                          \
  CUresult by_hand::exec_call(Call& call, CUgraphExec exec, CUgraphNode node, Given given) { \
    return set_exec_node(call, exec, node, widened(type, pointer));                          \
  }

#define RGPU_NODE_GETTER(get_call, type, Older)                          \
  CUresult by_hand::get_call(Call& call, CUgraphNode node, Older* out) { \
    return get(call, node, type, out);                                   \
  }
// NOLINTEND(bugprone-macro-parentheses)

RGPU_NODE_CALLS(cuGraphAddKernelNode, cuGraphKernelNodeSetParams, cuGraphExecKernelNodeSetParams,
                CU_GRAPH_NODE_TYPE_KERNEL, const CUDA_KERNEL_NODE_PARAMS_v1*, given)
RGPU_NODE_CALLS(cuGraphAddKernelNode_v2, cuGraphKernelNodeSetParams_v2,
                cuGraphExecKernelNodeSetParams_v2, CU_GRAPH_NODE_TYPE_KERNEL,
                const CUDA_KERNEL_NODE_PARAMS*, given)
RGPU_NODE_CALLS(cuGraphAddHostNode, cuGraphHostNodeSetParams, cuGraphExecHostNodeSetParams,
                CU_GRAPH_NODE_TYPE_HOST, const CUDA_HOST_NODE_PARAMS*, given)
RGPU_NODE_CALLS(cuGraphAddBatchMemOpNode, cuGraphBatchMemOpNodeSetParams,
                cuGraphExecBatchMemOpNodeSetParams, CU_GRAPH_NODE_TYPE_BATCH_MEM_OP,
                const CUDA_BATCH_MEM_OP_NODE_PARAMS*, given)
RGPU_NODE_CALLS(cuGraphAddEventRecordNode, cuGraphEventRecordNodeSetEvent,
                cuGraphExecEventRecordNodeSetEvent, CU_GRAPH_NODE_TYPE_EVENT_RECORD, CUevent,
                &given)
RGPU_NODE_CALLS(cuGraphAddEventWaitNode, cuGraphEventWaitNodeSetEvent,
                cuGraphExecEventWaitNodeSetEvent, CU_GRAPH_NODE_TYPE_WAIT_EVENT, CUevent, &given)

RGPU_NODE_GETTER(cuGraphKernelNodeGetParams, CU_GRAPH_NODE_TYPE_KERNEL, CUDA_KERNEL_NODE_PARAMS_v1)
RGPU_NODE_GETTER(cuGraphKernelNodeGetParams_v2, CU_GRAPH_NODE_TYPE_KERNEL, CUDA_KERNEL_NODE_PARAMS)
RGPU_NODE_GETTER(cuGraphMemsetNodeGetParams, CU_GRAPH_NODE_TYPE_MEMSET, CUDA_MEMSET_NODE_PARAMS)
RGPU_NODE_GETTER(cuGraphHostNodeGetParams, CU_GRAPH_NODE_TYPE_HOST, CUDA_HOST_NODE_PARAMS)
RGPU_NODE_GETTER(cuGraphBatchMemOpNodeGetParams, CU_GRAPH_NODE_TYPE_BATCH_MEM_OP,
                 CUDA_BATCH_MEM_OP_NODE_PARAMS)
RGPU_NODE_GETTER(cuGraphMemAllocNodeGetParams, CU_GRAPH_NODE_TYPE_MEM_ALLOC,
                 CUDA_MEM_ALLOC_NODE_PARAMS)

CUresult by_hand::cuGraphAddNode_v2(Call& call, CUgraphNode* node, CUgraph graph,
                                    const CUgraphNode* dependencies, const CUgraphEdgeData* edges,
                                    size_t count, CUgraphNodeParams* given) {
  return given != nullptr ? add_node(call, {node, graph, dependencies, count, edges}, *given)
                          : CUDA_ERROR_INVALID_VALUE;
}

CUresult by_hand::cuGraphAddNode(Call& call, RGPU_PLACEMENT, CUgraphNodeParams* given) {
  return cuGraphAddNode_v2(call, node, graph, dependencies, nullptr, count, given);
}

CUresult by_hand::cuGraphNodeSetParams(Call& call, CUgraphNode node, CUgraphNodeParams* given) {
  return given != nullptr ? set_node(call, node, *given) : CUDA_ERROR_INVALID_VALUE;
}

CUresult by_hand::cuGraphExecNodeSetParams(Call& call, CUgraphExec exec, CUgraphNode node,
                                           CUgraphNodeParams* given) {
  return given != nullptr ? set_exec_node(call, exec, node, *given) : CUDA_ERROR_INVALID_VALUE;
}

CUresult by_hand::cuGraphAddEmptyNode(Call& call, RGPU_PLACEMENT) {
  return add(call, {node, graph, dependencies, count}, blank(CU_GRAPH_NODE_TYPE_EMPTY));
}

CUresult by_hand::cuGraphAddChildGraphNode(Call& call, RGPU_PLACEMENT, CUgraph child) {
  return add(call, {node, graph, dependencies, count}, widened(CU_GRAPH_NODE_TYPE_GRAPH, &child));
}

CUresult by_hand::cuGraphExecChildGraphNodeSetParams(Call& call, CUgraphExec exec, CUgraphNode node,
                                                     CUgraph child) {
  return set_exec_node(call, exec, node, widened(CU_GRAPH_NODE_TYPE_GRAPH, &child));
}

CUresult by_hand::cuGraphAddMemcpyNode(Call& call, RGPU_PLACEMENT, const CUDA_MEMCPY3D* given,
                                       CUcontext context) {
  return add(call, {node, graph, dependencies, count}, copy_node(given, context));
}

CUresult by_hand::cuGraphMemcpyNodeGetParams(Call& call, CUgraphNode node, CUDA_MEMCPY3D* out) {
  CUDA_MEMCPY_NODE_PARAMS whole{};
  if (const CUresult result = get(call, node, CU_GRAPH_NODE_TYPE_MEMCPY, &whole)) return result;
  return answer(out, whole.copyParams);
}

CUresult by_hand::cuGraphMemcpyNodeSetParams(Call& call, CUgraphNode node,
                                             const CUDA_MEMCPY3D* given) {
  return set_node(call, node, copy_node(given, current(call)));
}

CUresult by_hand::cuGraphExecMemcpyNodeSetParams(Call& call, CUgraphExec exec, CUgraphNode node,
                                                 const CUDA_MEMCPY3D* given, CUcontext context) {
  return set_exec_node(call, exec, node, copy_node(given, context));
}

CUresult by_hand::cuGraphAddMemsetNode(Call& call, RGPU_PLACEMENT,
                                       const CUDA_MEMSET_NODE_PARAMS* given, CUcontext context) {
  return add(call, {node, graph, dependencies, count}, memset_node(given, context));
}

CUresult by_hand::cuGraphMemsetNodeSetParams(Call& call, CUgraphNode node,
                                             const CUDA_MEMSET_NODE_PARAMS* given) {
  return set_node(call, node, memset_node(given, current(call)));
}

CUresult by_hand::cuGraphExecMemsetNodeSetParams(Call& call, CUgraphExec exec, CUgraphNode node,
                                                 const CUDA_MEMSET_NODE_PARAMS* given,
                                                 CUcontext context) {
  return set_exec_node(call, exec, node, memset_node(given, context));
}

CUresult by_hand::cuGraphAddMemAllocNode(Call& call, RGPU_PLACEMENT,
                                         CUDA_MEM_ALLOC_NODE_PARAMS* given) {
  if (given == nullptr) return CUDA_ERROR_INVALID_VALUE;
  CUgraphNodeParams whole = widened(CU_GRAPH_NODE_TYPE_MEM_ALLOC, given);
  if (const CUresult result = add_node(call, {node, graph, dependencies, count}, whole))
    return result;
  return answer(&given->dptr, whole.alloc.dptr);
}

CUresult by_hand::cuGraphAddMemFreeNode(Call& call, RGPU_PLACEMENT, CUdeviceptr address) {
  return add(call, {node, graph, dependencies, count},
             widened(CU_GRAPH_NODE_TYPE_MEM_FREE, &address));
}

CUresult by_hand::cuGraphKernelNodeGetAttribute(Call& call, CUgraphNode node, CUkernelNodeAttrID id,
                                                CUkernelNodeAttrValue* value) {
  return get_attribute(id, value, [&](rgpuLaunchAttribute* attribute) {
    return remote::rgpuGetNodeAttribute(call, node, attribute);
  });
}

CUresult by_hand::cuGraphKernelNodeSetAttribute(Call& call, CUgraphNode node, CUkernelNodeAttrID id,
                                                const CUkernelNodeAttrValue* value) {
  rgpuLaunchAttribute attribute{};
  if (const CUresult result = encode_attribute(call, id, value, attribute)) return result;
  return remote::rgpuSetNodeAttribute(call, node, attribute);
}

}  // namespace rgpu::shim
