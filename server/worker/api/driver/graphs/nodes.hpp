// Graph nodes between their wire form and the driver's.
#pragma once

#include "proto/api/driver/graph_node.hpp"
#include "server/worker/dispatch/request.hpp"

namespace rgpu::worker {

// The function of every host node. Its data is the ticket of one that the client keeps.
CUhostFn client_caller(Worker& worker);

// Parameters from the wire, with all that they point at. Throws Rejection.
class Node {
 public:
  Node(Request& request, rgpuBytes encoded);
  Node(const Node&) = delete;

  CUgraphNodeParams* get() { return &parameters_; }

 private:
  void decode_kernel(Request& request, bool is_kernel);
  template <class T>
  void point_at_tail(T*& elements, std::size_t count);

  CUgraphNodeParams parameters_{};
  Buffer tail_;
  std::size_t tail_size_ = 0;
  std::vector<void*> pointers_;
};

}  // namespace rgpu::worker
