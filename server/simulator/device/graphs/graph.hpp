// Graphs and their nodes. Driver::mutex guards them, and they are destroyed only under it.
#pragma once

#include <bit>
#include <span>

#include "server/simulator/device/graphs/operation.hpp"

namespace rgpu::cpu {

struct Exec;
struct Graph;
struct Node;
struct UserObject;

using Attributes = std::map<CUlaunchAttributeID, CUlaunchAttributeValue>;
using References = std::map<std::shared_ptr<UserObject>, std::uint64_t>;  // and how many of each

struct Edge {
  Node* from;
  CUgraphEdgeData data;
};

struct Node {
  Graph* graph = nullptr;
  std::uint64_t id = 0;
  std::uint64_t original_id = 0;  // of the node that it is a copy of
  std::vector<Edge> dependencies;

  std::shared_ptr<const Operation> operation;
  Attributes attributes;
  std::vector<std::shared_ptr<Graph>> children;  // a child graph, or a conditional's bodies
  std::vector<CUgraph> child_handles;
  bool is_enabled = true;

  CUgraphNodeType type() const { return operation->parameters.type; }
};

struct Graph {
  std::uint64_t id = 0;
  Node* parent = nullptr;
  std::vector<std::shared_ptr<Node>> nodes;  // in the order of their creation
  References references;
  std::vector<std::shared_ptr<Condition>> conditions;
  int instances = 0;
};

struct Graphs {
  Handles<CUgraph, Graph, CUDA_ERROR_INVALID_VALUE> graphs;
  Handles<CUgraphNode, Node, CUDA_ERROR_INVALID_VALUE> nodes;
  Handles<CUgraphExec, Exec, CUDA_ERROR_INVALID_VALUE> execs;
};
Graphs& all_graphs();

inline CUgraph handle_of(Graph& graph) { return reinterpret_cast<CUgraph>(&graph); }
inline CUgraphNode handle_of(Node& node) { return reinterpret_cast<CUgraphNode>(&node); }
inline Graph& graph_of(CUgraph handle) { return *all_graphs().graphs.at(handle); }
inline Node& node_of(CUgraphNode handle) { return *all_graphs().nodes.at(handle); }
Node& node_of(CUgraphNode handle, CUgraphNodeType type);
Node& node_in(const Graph& graph, CUgraphNode handle);

// A new graph has no handles until it is published, and none again once it is withdrawn.
std::shared_ptr<Graph> new_graph();
std::shared_ptr<Graph> copy_of(const Graph& graph);
CUgraph publish(const std::shared_ptr<Graph>& graph);
void withdraw(Graph& graph);
void withdraw(Node& node);

// Visits the nodes of the graph and of all that are nested in it.
void for_each_node(const Graph& graph, const std::function<void(Node&)>& visit);
bool has_node(const Graph& graph, std::initializer_list<CUgraphNodeType> types);
bool has_memory_nodes(const Graph& graph);
// Whether its nodes allow no second copy of it: no clone, and one instance at a time.
bool is_unique(const Graph& graph);
Graph& outermost(Graph& graph);
// Whether a stream is capturing into it.
bool is_being_captured(const Graph& graph);

inline std::uint64_t bits_of(const CUgraphEdgeData& data) {
  return std::bit_cast<std::uint64_t>(data);
}
inline bool is_default(const CUgraphEdgeData& data) { return bits_of(data) == 0; }
void check_edge(const Edge& edge, CUgraphNodeType to);
// Checks that the nodes are distinct and in the graph. `data` may be null.
std::vector<Edge> edges_from(const Graph& graph, const CUgraphNode* nodes,
                             const CUgraphEdgeData* data, std::size_t count);

// Writes the outputs of `parameters`: an allocation's address, or a conditional's bodies.
Node& add_node(Call& call, Graph& graph, std::vector<Edge> dependencies,
               CUgraphNodeParams& parameters, Attributes attributes = {});
void set_parameters(Call& call, Node& node, const CUgraphNodeParams& parameters);

// A kernel node's attributes, in attributes.cpp.
CUlaunchAttributeValue attribute_of(const Node& node, CUlaunchAttributeID id);
bool is_cooperative(const Attributes& attributes);
Attributes attributes_of_launch(const Stream& stream, std::span<const CUlaunchAttribute> given);

}  // namespace rgpu::cpu
