// Graphs as structures: their lives, their edges, and queries about them.
#include <algorithm>

#include "server/simulator/device/graphs/graph.hpp"

using namespace rgpu::cpu;

namespace {

// One line of a query's answer.
struct Row {
  Node* first;
  Node* second = nullptr;
  CUgraphEdgeData data = {};
};

// Without arrays a query counts. With them it fills `*count` entries, with zeros after the last.
void answer(const std::vector<Row>& rows, CUgraphNode* first, CUgraphNode* second,
            CUgraphEdgeData* data, std::size_t* count) {
  require(count != nullptr && (data == nullptr || first != nullptr));
  if (first == nullptr) {
    *count = rows.size();
    return;
  }
  const std::size_t given = std::min(*count, rows.size());
  for (std::size_t i = 0; i < given; ++i) {
    require(data != nullptr || is_default(rows[i].data), CUDA_ERROR_LOSSY_QUERY);
  }
  for (std::size_t i = 0; i < *count; ++i) {
    const Row row = i < given ? rows[i] : Row{nullptr};
    first[i] = reinterpret_cast<CUgraphNode>(row.first);
    if (second != nullptr) second[i] = reinterpret_cast<CUgraphNode>(row.second);
    if (data != nullptr) data[i] = row.data;
  }
  *count = given;
}

CUresult list_nodes(CUgraph handle, CUgraphNode* nodes, std::size_t* count, bool only_roots) {
  return api([&](Call&) {
    std::vector<Row> rows;
    for (const auto& node : graph_of(handle).nodes) {
      if (!only_roots || node->dependencies.empty()) rows.push_back({node.get()});
    }
    answer(rows, nodes, nullptr, nullptr, count);
  });
}

auto find_edge(Node& to, const Node* from) {
  return std::find_if(to.dependencies.begin(), to.dependencies.end(),
                      [from](const Edge& edge) { return edge.from == from; });
}

// The edges that a call names, each at most once.
std::vector<Row> named_edges(const Graph& graph, const CUgraphNode* from, const CUgraphNode* to,
                             const CUgraphEdgeData* data, std::size_t count) {
  require(count == 0 || (from != nullptr && to != nullptr));
  std::vector<Row> rows;
  std::set<std::pair<CUgraphNode, CUgraphNode>> seen;
  for (std::size_t i = 0; i < count; ++i) {
    require(from[i] != to[i] && seen.emplace(from[i], to[i]).second);
    rows.push_back({&node_in(graph, from[i]), &node_in(graph, to[i]),
                    data != nullptr ? data[i] : CUgraphEdgeData{}});
  }
  return rows;
}

}  // namespace

CUresult cuGraphCreate(CUgraph* handle, unsigned flags) {
  return api([&](Call&) {
    require(handle != nullptr && flags == 0);
    *handle = publish(new_graph());
  });
}

CUresult cuGraphDestroy(CUgraph handle) {
  return api([&](Call&) {
    Graph& graph = graph_of(handle);
    require(graph.parent == nullptr);
    require(!is_being_captured(graph), CUDA_ERROR_ILLEGAL_STATE);
    withdraw(graph);
  });
}

CUresult cuGraphClone(CUgraph* clone, CUgraph handle) {
  return api([&](Call&) {
    const Graph& graph = graph_of(handle);
    require(clone != nullptr);
    require(!is_unique(graph), CUDA_ERROR_NOT_SUPPORTED);
    *clone = publish(copy_of(graph));
  });
}

CUresult cuGraphNodeFindInClone(CUgraphNode* found, CUgraphNode original, CUgraph clone) {
  return api([&](Call&) {
    const std::uint64_t id = node_of(original).id;
    Node* synced = nullptr;
    for_each_node(graph_of(clone), [&](Node& node) {
      if (node.original_id == id) synced = &node;
    });
    out(found) = handle_of(out(synced));
  });
}

CUresult cuGraphDestroyNode(CUgraphNode handle) {
  return api([&](Call&) {
    Node& node = node_of(handle);
    Graph& graph = *node.graph;
    require(!has_memory_nodes(graph), CUDA_ERROR_NOT_SUPPORTED);
    require(!is_being_captured(graph), CUDA_ERROR_ILLEGAL_STATE);
    for (const auto& other : graph.nodes) {
      std::erase_if(other->dependencies, [&](const Edge& edge) { return edge.from == &node; });
    }
    if (node.operation->condition) node.operation->condition->is_used = false;
    std::erase(graph.nodes, all_graphs().nodes.at(handle));
    withdraw(node);
  });
}

CUresult cuGraphNodeGetType(CUgraphNode handle, CUgraphNodeType* type) {
  return api([&](Call&) { out(type) = node_of(handle).type(); });
}

CUresult cuGraphGetNodes(CUgraph handle, CUgraphNode* nodes, std::size_t* count) {
  return list_nodes(handle, nodes, count, false);
}

CUresult cuGraphGetRootNodes(CUgraph handle, CUgraphNode* nodes, std::size_t* count) {
  return list_nodes(handle, nodes, count, true);
}

CUresult cuGraphGetEdges_v2(CUgraph handle, CUgraphNode* from, CUgraphNode* to,
                            CUgraphEdgeData* data, std::size_t* count) {
  return api([&](Call&) {
    require((from == nullptr) == (to == nullptr));
    std::vector<Row> rows;
    for (const auto& node : graph_of(handle).nodes) {
      for (const Edge& edge : node->dependencies)
        rows.push_back({edge.from, node.get(), edge.data});
    }
    answer(rows, from, to, data, count);
  });
}

CUresult cuGraphNodeGetDependencies_v2(CUgraphNode handle, CUgraphNode* nodes,
                                       CUgraphEdgeData* data, std::size_t* count) {
  return api([&](Call&) {
    std::vector<Row> rows;
    for (const Edge& edge : node_of(handle).dependencies) {
      rows.push_back({edge.from, nullptr, edge.data});
    }
    answer(rows, nodes, nullptr, data, count);
  });
}

CUresult cuGraphNodeGetDependentNodes_v2(CUgraphNode handle, CUgraphNode* nodes,
                                         CUgraphEdgeData* data, std::size_t* count) {
  return api([&](Call&) {
    const Node& from = node_of(handle);
    std::vector<Row> rows;
    for (const auto& node : from.graph->nodes) {
      const auto edge = find_edge(*node, &from);
      if (edge != node->dependencies.end()) rows.push_back({node.get(), nullptr, edge->data});
    }
    answer(rows, nodes, nullptr, data, count);
  });
}

// A cycle is found only when the graph is instantiated.
CUresult cuGraphAddDependencies_v2(CUgraph handle, const CUgraphNode* from, const CUgraphNode* to,
                                   const CUgraphEdgeData* data, std::size_t count) {
  return api([&](Call&) {
    const auto rows = named_edges(graph_of(handle), from, to, data, count);
    for (const Row& row : rows) {
      require(find_edge(*row.second, row.first) == row.second->dependencies.end());
      check_edge({row.first, row.data}, row.second->type());
    }
    for (const Row& row : rows) row.second->dependencies.push_back({row.first, row.data});
  });
}

CUresult cuGraphRemoveDependencies_v2(CUgraph handle, const CUgraphNode* from,
                                      const CUgraphNode* to, const CUgraphEdgeData* data,
                                      std::size_t count) {
  return api([&](Call&) {
    const Graph& graph = graph_of(handle);
    const auto rows = named_edges(graph, from, to, data, count);
    require(rows.empty() || !has_memory_nodes(graph), CUDA_ERROR_NOT_SUPPORTED);
    for (const Row& row : rows) {
      const auto edge = find_edge(*row.second, row.first);
      require(edge != row.second->dependencies.end() &&
              (data == nullptr || bits_of(edge->data) == bits_of(row.data)));
    }
    for (const Row& row : rows) row.second->dependencies.erase(find_edge(*row.second, row.first));
  });
}

CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle* handle, CUgraph graph_handle,
                                        CUcontext context, unsigned default_value, unsigned flags) {
  return api([&](Call& call) {
    Graph& graph = graph_of(graph_handle);
    require(handle != nullptr && flags <= CU_GRAPH_COND_ASSIGN_DEFAULT);
    const auto condition = std::make_shared<Condition>();
    condition->word = call.driver.memory.allocate(call.context(context), Region::kModuleVariable,
                                                  sizeof(unsigned));
    condition->default_value = default_value;
    condition->flags = flags;
    graph.conditions.push_back(condition);
    *handle = condition->word->address;
  });
}

// The forms from before edges had data.

CUresult cuGraphGetEdges(CUgraph handle, CUgraphNode* from, CUgraphNode* to, std::size_t* count) {
  return cuGraphGetEdges_v2(handle, from, to, nullptr, count);
}

CUresult cuGraphNodeGetDependencies(CUgraphNode handle, CUgraphNode* nodes, std::size_t* count) {
  return cuGraphNodeGetDependencies_v2(handle, nodes, nullptr, count);
}

CUresult cuGraphNodeGetDependentNodes(CUgraphNode handle, CUgraphNode* nodes, std::size_t* count) {
  return cuGraphNodeGetDependentNodes_v2(handle, nodes, nullptr, count);
}

CUresult cuGraphAddDependencies(CUgraph handle, const CUgraphNode* from, const CUgraphNode* to,
                                std::size_t count) {
  return cuGraphAddDependencies_v2(handle, from, to, nullptr, count);
}

CUresult cuGraphRemoveDependencies(CUgraph handle, const CUgraphNode* from, const CUgraphNode* to,
                                   std::size_t count) {
  return cuGraphRemoveDependencies_v2(handle, from, to, nullptr, count);
}
