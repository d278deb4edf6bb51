// Changing an executable graph. An update that fails changes nothing.
#include <algorithm>

#include "server/simulator/device/graphs/exec.hpp"

using namespace rgpu::cpu;

namespace {

// Why an update fails. The nodes are those of the new graph.
struct Mismatch {
  CUgraphExecUpdateResult result;
  Node* node = nullptr;
  Node* from = nullptr;
};

bool same_shape(const CUDA_MEMSET_NODE_PARAMS_v2& old, const CUDA_MEMSET_NODE_PARAMS_v2& fresh) {
  return old.height == fresh.height &&
         (old.height == 1 || (old.width == fresh.width && old.pitch == fresh.pitch &&
                              old.elementSize == fresh.elementSize));
}

bool may_replace(const Operation& old, const Operation& fresh) {
  const CUgraphNodeParams& before = old.parameters;
  const CUgraphNodeParams& after = fresh.parameters;
  if (old.context != fresh.context || old.operands != fresh.operands) return false;
  if (before.type == CU_GRAPH_NODE_TYPE_MEMSET) return same_shape(before.memset, after.memset);
  if (before.type == CU_GRAPH_NODE_TYPE_CONDITIONAL) {
    return before.conditional.type == after.conditional.type &&
           before.conditional.size == after.conditional.size;
  }
  return std::equal(old.memory_operations.begin(), old.memory_operations.end(),
                    fresh.memory_operations.begin(), fresh.memory_operations.end(),
                    [](const auto& a, const auto& b) { return a.operation == b.operation; });
}

std::vector<Node*> exits_of(const Graph& graph) {
  std::set<const Node*> followed;
  for (const auto& node : graph.nodes) {
    for (const Edge& edge : node->dependencies) followed.insert(edge.from);
  }
  std::vector<Node*> exits;
  for (const auto& node : graph.nodes) {
    if (!followed.contains(node.get())) exits.push_back(node.get());
  }
  return exits;
}

// Pairs the exit nodes in the order of their creation, and the others by the order of edges.
class Update {
 public:
  explicit Update(Exec& exec) : exec_(exec) {}

  void pair(Graph& old, const Graph& fresh) {
    if (old.nodes.size() != fresh.nodes.size()) throw Mismatch{kTopology};
    const auto old_exits = exits_of(old);
    const auto fresh_exits = exits_of(fresh);
    if (fresh_exits.size() > old_exits.size()) throw Mismatch{kTopology, fresh_exits.back()};
    if (fresh_exits.size() < old_exits.size()) throw Mismatch{kTopology};
    std::vector<std::pair<Node*, Node*>> pending;
    for (std::size_t i = 0; i < old_exits.size(); ++i) {
      pending.emplace_back(old_exits[i], fresh_exits[i]);
      synced_[old_exits[i]] = fresh_exits[i];
    }
    for (std::size_t next = 0; next < pending.size(); ++next) {
      const auto [before, after] = pending[next];
      if (before->dependencies.size() != after->dependencies.size()) {
        throw Mismatch{kTopology, after};
      }
      for (std::size_t i = 0; i < before->dependencies.size(); ++i) {
        const Edge& was = before->dependencies[i];
        const Edge& is = after->dependencies[i];
        const auto [synced, is_new] = synced_.emplace(was.from, is.from);
        if (synced->second != is.from || (is_new && !taken_.insert(is.from).second) ||
            bits_of(was.data) != bits_of(is.data)) {
          throw Mismatch{kTopology, after, is.from};
        }
        if (is_new) pending.emplace_back(was.from, is.from);
      }
    }
    for (const auto& [before, after] : pending) compare(*before, *after);
    graphs_.emplace_back(&old, &fresh);
  }

  void apply() {
    for (const auto& [old, fresh] : synced_) {
      old->operation = fresh->operation;
      old->attributes = fresh->attributes;
    }
    for (const auto& [old, fresh] : graphs_) {
      old->references = fresh->references;
      old->conditions = fresh->conditions;
    }
    exec_.plan.reset();
  }

 private:
  static constexpr auto kTopology = CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;

  void compare(Node& old, Node& fresh) {
    if (old.type() != fresh.type()) {
      throw Mismatch{CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED, &fresh};
    }
    const bool is_kernel = old.type() == CU_GRAPH_NODE_TYPE_KERNEL;
    if (!may_replace(*old.operation, *fresh.operation)) {
      throw Mismatch{is_kernel ? CU_GRAPH_EXEC_UPDATE_ERROR_UNSUPPORTED_FUNCTION_CHANGE
                               : CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED,
                     &fresh};
    }
    auto priority_of = [](const Node& node) {
      return attribute_of(node, CU_LAUNCH_ATTRIBUTE_PRIORITY).priority;
    };
    if (old.operation->is_cooperative != fresh.operation->is_cooperative ||
        ((exec_.flags & CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY) != 0 &&
         priority_of(old) != priority_of(fresh))) {
      throw Mismatch{CU_GRAPH_EXEC_UPDATE_ERROR_ATTRIBUTES_CHANGED, &fresh};
    }
    for (std::size_t i = 0; i < old.children.size(); ++i)
      pair(*old.children[i], *fresh.children[i]);
  }

  Exec& exec_;
  std::unordered_map<Node*, Node*> synced_;
  std::set<const Node*> taken_;
  std::vector<std::pair<Graph*, const Graph*>> graphs_;
};

Node& copy_in(Exec& exec, CUgraphNode original) {
  const auto found = exec.by_original_id.find(node_of(original).id);
  require(found != exec.by_original_id.end());
  return *found->second;
}

Node& switchable_copy(Exec& exec, CUgraphNode original) {
  Node& node = copy_in(exec, original);
  require(node.type() <= CU_GRAPH_NODE_TYPE_MEMSET);
  return node;
}

bool has_one_row(const Operation& operation) {
  const CUDA_MEMCPY3D& copy = operation.parameters.memcpy.copyParams;
  return copy.Height == 1 && copy.Depth == 1;
}

}  // namespace

CUresult cuGraphExecUpdate_v2(CUgraphExec handle, CUgraph graph_handle,
                              CUgraphExecUpdateResultInfo* info) {
  CUgraphExecUpdateResultInfo unwanted{};
  if (info == nullptr) info = &unwanted;
  return api([&](Call&) {
    *info = {CU_GRAPH_EXEC_UPDATE_ERROR, nullptr, nullptr};
    Exec& exec = exec_of(handle);
    const Graph& graph = graph_of(graph_handle);
    require(graph.parent == nullptr);
    require(!is_being_captured(graph), CUDA_ERROR_ILLEGAL_STATE);
    Update update(exec);
    try {
      update.pair(*exec.graph, graph);
    } catch (const Mismatch& mismatch) {
      *info = {mismatch.result, reinterpret_cast<CUgraphNode>(mismatch.node),
               reinterpret_cast<CUgraphNode>(mismatch.from)};
      return CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
    }
    update.apply();
    info->result = CU_GRAPH_EXEC_UPDATE_SUCCESS;
    return CUDA_SUCCESS;
  });
}

CUresult cuGraphExecUpdate(CUgraphExec handle, CUgraph graph, CUgraphNode* error_node,
                           CUgraphExecUpdateResult* result) {
  CUgraphExecUpdateResultInfo info{CU_GRAPH_EXEC_UPDATE_ERROR, nullptr, nullptr};
  const CUresult code = cuGraphExecUpdate_v2(handle, graph, result != nullptr ? &info : nullptr);
  if (error_node != nullptr) *error_node = info.errorNode;
  if (result != nullptr) *result = info.result;
  return code;
}

CUresult cuGraphExecNodeSetParams(CUgraphExec handle, CUgraphNode original,
                                  CUgraphNodeParams* parameters) {
  return api([&](Call& call) {
    Exec& exec = exec_of(handle);
    Node& node = copy_in(exec, original);
    const Operation& old = *node.operation;
    require(out(parameters).type == node.type());
    require(!old.allocation && !old.condition, CUDA_ERROR_NOT_SUPPORTED);
    const auto fresh = make_operation(call, *parameters, old.is_cooperative);
    require(may_replace(old, *fresh) && (node.type() != CU_GRAPH_NODE_TYPE_MEMCPY ||
                                         (has_one_row(old) && has_one_row(*fresh))));
    Update update(exec);
    try {
      for (const auto& child : node.children)
        update.pair(*child, graph_of(parameters->graph.graph));
    } catch (const Mismatch&) {
      throw Failure{CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE};
    }
    node.operation = fresh;
    update.apply();
  });
}

CUresult cuGraphNodeSetEnabled(CUgraphExec handle, CUgraphNode original, unsigned is_enabled) {
  return api([&](Call&) {
    Exec& exec = exec_of(handle);
    switchable_copy(exec, original).is_enabled = is_enabled != 0;
    exec.plan.reset();
  });
}

CUresult cuGraphNodeGetEnabled(CUgraphExec handle, CUgraphNode original, unsigned* is_enabled) {
  return api([&](Call&) {
    out(is_enabled) = switchable_copy(exec_of(handle), original).is_enabled ? 1 : 0;
  });
}
