#include "server/simulator/device/graphs/graph.hpp"

#include <algorithm>
#include <utility>

#include "server/simulator/device/graphs/allocation.hpp"

namespace rgpu::cpu {
namespace {

void adopt(Node& node, std::shared_ptr<Graph> child) {
  child->parent = &node;
  node.child_handles.push_back(handle_of(*child));
  node.children.push_back(std::move(child));
}

bool suits_a_conditional(CUgraphNodeType type) {
  return type == CU_GRAPH_NODE_TYPE_KERNEL || type == CU_GRAPH_NODE_TYPE_MEMCPY ||
         type == CU_GRAPH_NODE_TYPE_MEMSET || type == CU_GRAPH_NODE_TYPE_GRAPH ||
         type == CU_GRAPH_NODE_TYPE_EMPTY || type == CU_GRAPH_NODE_TYPE_CONDITIONAL;
}

void check_nesting(const Graph& graph, CUgraphNodeType type) {
  for (const Node* parent = graph.parent; parent != nullptr; parent = parent->graph->parent) {
    require(parent->type() == CU_GRAPH_NODE_TYPE_CONDITIONAL
                ? suits_a_conditional(type)
                : type != CU_GRAPH_NODE_TYPE_CONDITIONAL,
            CUDA_ERROR_NOT_SUPPORTED);
  }
}

std::shared_ptr<Graph> child_for(Graph& graph, const CUDA_CHILD_GRAPH_NODE_PARAMS& parameters) {
  auto given = all_graphs().graphs.at(parameters.graph);
  require(static_cast<unsigned>(parameters.ownership) <= CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE &&
          given.get() != &graph);
  require(!has_node(*given, {CU_GRAPH_NODE_TYPE_CONDITIONAL}), CUDA_ERROR_NOT_SUPPORTED);
  for_each_node(*given, [&](const Node& node) { check_nesting(graph, node.type()); });
  if (parameters.ownership == CU_GRAPH_CHILD_GRAPH_OWNERSHIP_CLONE) {
    require(!has_memory_nodes(*given), CUDA_ERROR_NOT_SUPPORTED);
    return copy_of(*given);
  }
  require(given->parent == nullptr && !is_being_captured(*given) &&
          given.get() != &outermost(graph));
  return given;
}

// A handle belongs to the node's graph or to one around it, and serves one node.
std::shared_ptr<Condition> condition_for(const Graph& graph, const Operation& operation) {
  for (const auto& condition : graph.conditions) {
    if (condition->word->address != operation.parameters.conditional.handle) continue;
    require(!condition->is_used && condition->word->context == operation.context);
    return condition;
  }
  require(graph.parent != nullptr);
  return condition_for(*graph.parent->graph, operation);
}

}  // namespace

Graphs& all_graphs() {
  static auto* const instance = new Graphs;
  return *instance;
}

Node& node_of(CUgraphNode handle, CUgraphNodeType type) {
  Node& node = node_of(handle);
  require(node.type() == type);
  return node;
}

Node& node_in(const Graph& graph, CUgraphNode handle) {
  Node& node = node_of(handle);
  require(node.graph == &graph);
  return node;
}

std::shared_ptr<Graph> new_graph() {
  auto graph = std::make_shared<Graph>();
  graph->id = ++driver().last_id;
  return graph;
}

std::shared_ptr<Graph> copy_of(const Graph& graph) {
  auto copy = new_graph();
  copy->references = graph.references;
  copy->conditions = graph.conditions;
  std::unordered_map<const Node*, Node*> copies;
  for (const auto& node : graph.nodes) {
    Node& synced = *copy->nodes.emplace_back(std::make_shared<Node>(*node));
    synced.graph = copy.get();
    synced.id = ++driver().last_id;
    synced.original_id = node->id;
    synced.children.clear();
    synced.child_handles.clear();
    for (const auto& child : node->children) adopt(synced, copy_of(*child));
    copies[node.get()] = &synced;
  }
  for (const auto& synced : copy->nodes) {
    for (Edge& edge : synced->dependencies) edge.from = copies.at(edge.from);
  }
  return copy;
}

CUgraph publish(const std::shared_ptr<Graph>& graph) {
  for (const auto& node : graph->nodes) {
    all_graphs().nodes.add(node);
    for (const auto& child : node->children) publish(child);
  }
  return all_graphs().graphs.add(graph);
}

void withdraw(Node& node) {
  for (const auto& child : node.children) withdraw(*child);
  all_graphs().nodes.remove(handle_of(node));
}

void withdraw(Graph& graph) {
  for (const auto& node : graph.nodes) withdraw(*node);
  graph.parent = nullptr;  // a capture may keep the graph for longer than its node lasts
  all_graphs().graphs.remove(handle_of(graph));
}

void for_each_node(const Graph& graph, const std::function<void(Node&)>& visit) {
  for (const auto& node : graph.nodes) {
    visit(*node);
    for (const auto& child : node->children) for_each_node(*child, visit);
  }
}

bool has_node(const Graph& graph, std::initializer_list<CUgraphNodeType> types) {
  bool found = false;
  for_each_node(graph, [&](const Node& node) {
    found = found || std::find(types.begin(), types.end(), node.type()) != types.end();
  });
  return found;
}

bool has_memory_nodes(const Graph& graph) {
  return has_node(graph, {CU_GRAPH_NODE_TYPE_MEM_ALLOC, CU_GRAPH_NODE_TYPE_MEM_FREE});
}

bool is_unique(const Graph& graph) {
  return has_memory_nodes(graph) || has_node(graph, {CU_GRAPH_NODE_TYPE_CONDITIONAL});
}

Graph& outermost(Graph& graph) {
  return graph.parent == nullptr ? graph : outermost(*graph.parent->graph);
}

void check_edge(const Edge& edge, CUgraphNodeType to) {
  CUgraphEdgeData rest = edge.data;
  const unsigned port = std::exchange(rest.from_port, 0);
  const unsigned type = std::exchange(rest.type, 0);
  require(is_default(rest) && port <= CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER &&
          (port == 0 || edge.from->type() == CU_GRAPH_NODE_TYPE_KERNEL));
  require(type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC
              ? port != 0 && to == CU_GRAPH_NODE_TYPE_KERNEL
              : type == 0 && port != CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC);
}

std::vector<Edge> edges_from(const Graph& graph, const CUgraphNode* nodes,
                             const CUgraphEdgeData* data, std::size_t count) {
  require(count == 0 || nodes != nullptr);
  std::vector<Edge> edges;
  std::set<CUgraphNode> seen;
  for (std::size_t i = 0; i < count; ++i) {
    require(seen.insert(nodes[i]).second);
    edges.push_back({&node_in(graph, nodes[i]), data != nullptr ? data[i] : CUgraphEdgeData{}});
  }
  return edges;
}

Node& add_node(Call& call, Graph& graph, std::vector<Edge> dependencies,
               CUgraphNodeParams& parameters, Attributes attributes) {
  const auto operation = make_operation(call, parameters, is_cooperative(attributes));
  check_nesting(graph, parameters.type);
  for (const Edge& edge : dependencies) check_edge(edge, parameters.type);
  const auto node = std::make_shared<Node>();
  node->graph = &graph;
  node->id = ++call.driver.last_id;
  node->dependencies = std::move(dependencies);
  node->operation = operation;
  node->attributes = std::move(attributes);

  if (parameters.type == CU_GRAPH_NODE_TYPE_GRAPH) {
    adopt(*node, child_for(graph, parameters.graph));
  } else if (parameters.type == CU_GRAPH_NODE_TYPE_CONDITIONAL) {
    operation->condition = condition_for(graph, *operation);
    operation->condition->is_used = true;
    for (unsigned i = 0; i < parameters.conditional.size; ++i) adopt(*node, new_graph());
    parameters.conditional.phGraph_out = node->child_handles.data();
  } else if (parameters.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
    require(graph.parent == nullptr, CUDA_ERROR_NOT_SUPPORTED);
    operation->allocation = new_allocation(call, graph.id, parameters.alloc);
    parameters.alloc.dptr = operation->allocation->region->address;
    operation->parameters.alloc.dptr = parameters.alloc.dptr;
  } else if (parameters.type == CU_GRAPH_NODE_TYPE_MEM_FREE) {
    require(graph.parent == nullptr, CUDA_ERROR_NOT_SUPPORTED);
    operation->allocation = allocation_to_free(graph.id, parameters.free.dptr);
  }
  for (const auto& child : node->children) publish(child);
  graph.nodes.push_back(node);
  all_graphs().nodes.add(node);
  return *node;
}

void set_parameters(Call& call, Node& node, const CUgraphNodeParams& parameters) {
  require(parameters.type == node.type());
  require(!node.operation->allocation && !node.operation->condition, CUDA_ERROR_NOT_SUPPORTED);
  const auto operation = make_operation(call, parameters, node.operation->is_cooperative);
  if (parameters.type == CU_GRAPH_NODE_TYPE_GRAPH) {
    require(!has_memory_nodes(*node.children[0]), CUDA_ERROR_NOT_SUPPORTED);
    const auto child = child_for(*node.graph, parameters.graph);
    withdraw(*node.children[0]);
    node.children.clear();
    node.child_handles.clear();
    adopt(node, child);
    publish(child);
  }
  node.operation = operation;
}

}  // namespace rgpu::cpu
