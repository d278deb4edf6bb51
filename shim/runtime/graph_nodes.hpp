// The parameters of graph nodes, in the driver's terms.
#pragma once

#include "shim/runtime/entry.hpp"

namespace rgpu::runtime {

CUDA_KERNEL_NODE_PARAMS kernel_node(const cudaKernelNodeParams* kernel);

// A node of any type, for the length of one driver call. Its end hands back what the driver wrote.
class AnyNode {
 public:
  explicit AnyNode(cudaGraphNodeParams* parameters);
  AnyNode(const AnyNode&) = delete;
  ~AnyNode();

  CUgraphNodeParams* get() { return &node_; }

 private:
  cudaGraphNodeParams& given_;
  CUgraphNodeParams node_{};
};

}  // namespace rgpu::runtime
