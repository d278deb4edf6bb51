// Every call on a node's parameters is one of these four, on the form that all types share.
#pragma once

#include "client/call/call.hpp"
#include "proto/api/driver/graph_node.hpp"

namespace rgpu::shim {

struct Placement {
  CUgraphNode* node;
  CUgraph graph;
  const CUgraphNode* dependencies;
  std::size_t count;
  const CUgraphEdgeData* edges = nullptr;
};

CUresult add_node(Call& call, const Placement& placement, CUgraphNodeParams& parameters);
CUresult get_node(Call& call, CUgraphNode node, CUgraphNodeParams& parameters);
CUresult set_node(Call& call, CUgraphNode node, const CUgraphNodeParams& parameters);
CUresult set_exec_node(Call& call, CUgraphExec exec, CUgraphNode node,
                       const CUgraphNodeParams& parameters);

// The ticket under which the worker can call a host node's function.
Ticket keep_host_function(Call& call, CUhostFn function, void* data);

// Adds what a reply says of a graph, or of a node that has changed.
void learn_facts(Call& call, CUgraphExec exec, CUgraphNode changed, rgpuBytes facts);

}  // namespace rgpu::shim
