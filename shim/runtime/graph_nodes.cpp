#include "shim/runtime/graph_nodes.hpp"

#include <bit>
#include <cstring>

#include "by_hand.hpp"
#include "shim/runtime/contexts.hpp"
#include "shim/runtime/copy_shapes.hpp"
#include "shim/runtime/registry.hpp"

namespace rgpu::runtime {

CUDA_KERNEL_NODE_PARAMS kernel_node(const cudaKernelNodeParams* kernel) {
  const auto& [func, grid, block, shared, parameters, extra] = given(kernel);
  return {function_of(func), grid.x, grid.y,     grid.z, block.x, block.y,
          block.z,           shared, parameters, extra,  nullptr, nullptr};
}

// The two unions have the same layout, but for kernels, copies, and the contexts that the driver
// wants. The reserved words pass too, so that the driver rejects them unless they are zero.
AnyNode::AnyNode(cudaGraphNodeParams* parameters) : given_(given(parameters)) {
  static_assert(sizeof node_ == sizeof given_);
  std::memcpy(&node_, &given_, sizeof node_);
  switch (given_.type) {
    case cudaGraphNodeTypeKernel:
      node_.kernel = std::bit_cast<CUDA_KERNEL_NODE_PARAMS_v3>(
          kernel_node(at(std::bit_cast<cudaKernelNodeParams>(given_.kernel))));
      break;
    case cudaGraphNodeTypeMemcpy:
      node_.memcpy = {given_.memcpy.flags, 0, current_context(), box(&given_.memcpy.copyParams)};
      break;
    case cudaGraphNodeTypeMemset:
      node_.memset.ctx = current_context();
      break;
    case cudaGraphNodeTypeConditional:
      node_.conditional.ctx = current_context();
      break;
    default:
      break;
  }
}

AnyNode::~AnyNode() {
  if (given_.type == cudaGraphNodeTypeMemAlloc) given_.alloc.dptr = pointer_to(node_.alloc.dptr);
  if (given_.type == cudaGraphNodeTypeConditional) {
    given_.conditional.phGraph_out = node_.conditional.phGraph_out;
  }
}

Result by_hand::cudaGraphKernelNodeGetParams(cudaGraphNode_t node,
                                             cudaKernelNodeParams* pNodeParams) {
  cudaKernelNodeParams& out = given(pNodeParams);
  CUDA_KERNEL_NODE_PARAMS found{};
  check(cuGraphKernelNodeGetParams_v2(node, &found));
  const void* handle = found.func != nullptr ? static_cast<void*>(found.func) : found.kern;
  out = {address_of_function(function_of(handle)),
         {found.gridDimX, found.gridDimY, found.gridDimZ},
         {found.blockDimX, found.blockDimY, found.blockDimZ},
         found.sharedMemBytes,
         found.kernelParams,
         found.extra};
  return cudaSuccess;
}

Result by_hand::cudaGraphMemcpyNodeGetParams(cudaGraphNode_t node, cudaMemcpy3DParms* pNodeParams) {
  cudaMemcpy3DParms& out = given(pNodeParams);
  CUDA_MEMCPY3D found{};
  check(cuGraphMemcpyNodeGetParams(node, &found));
  out = parameters_of(found);
  return cudaSuccess;
}

Result by_hand::cudaGraphInstantiateWithParams(cudaGraphExec_t* pGraphExec, cudaGraph_t graph,
                                               cudaGraphInstantiateParams* instantiateParams,
                                               Order order) {
  auto parameters = std::bit_cast<CUDA_GRAPH_INSTANTIATE_PARAMS>(given(instantiateParams));
  parameters.hUploadStream = order.resolve(parameters.hUploadStream);
  const CUresult result = cuGraphInstantiateWithParams(pGraphExec, graph, &parameters);
  instantiateParams->errNode_out = parameters.hErrNode_out;
  instantiateParams->result_out = static_cast<cudaGraphInstantiateResult>(parameters.result_out);
  return result;
}

}  // namespace rgpu::runtime
