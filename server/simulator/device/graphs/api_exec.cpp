// Instantiating graphs and launching them. A launch runs the nodes one after another on its stream.
#include <algorithm>
#include <cstdio>

#include "server/simulator/device/graphs/allocation.hpp"
#include "server/simulator/device/graphs/exec.hpp"
#include "server/simulator/device/memory/shared_events.hpp"

using namespace rgpu::cpu;

namespace {

struct Step {
  std::shared_ptr<const Operation> operation;
  std::vector<std::vector<Step>> bodies;
};

}  // namespace

struct rgpu::cpu::Plan {
  std::vector<Step> steps;
  std::vector<const Operation*> memory_nodes;
  std::vector<std::shared_ptr<Condition>> conditions;
  std::vector<References> references;
};

namespace {

// Why a graph cannot be instantiated.
struct Flaw {
  CUgraphInstantiateResult result;
  Node* node;
};

// Of the nodes that are ready, the newest goes first, so that a missing edge shows. Those that may
// wait for something outside the graph go last.
std::vector<Node*> in_running_order(const Graph& graph) {
  std::unordered_map<Node*, std::size_t> unmet;
  std::unordered_map<Node*, std::vector<Node*>> dependents;
  std::deque<Node*> ready;
  auto make_ready = [&ready](Node* node) {
    const bool waits = node->type() == CU_GRAPH_NODE_TYPE_WAIT_EVENT ||
                       node->type() == CU_GRAPH_NODE_TYPE_BATCH_MEM_OP;
    ready.insert(waits ? ready.end() : ready.begin(), node);
  };
  for (const auto& node : graph.nodes) {
    unmet[node.get()] = node->dependencies.size();
    for (const Edge& edge : node->dependencies) dependents[edge.from].push_back(node.get());
    if (node->dependencies.empty()) make_ready(node.get());
  }
  std::vector<Node*> order;
  while (!ready.empty()) {
    order.push_back(ready.front());
    ready.pop_front();
    for (Node* next : dependents[order.back()]) {
      if (--unmet[next] == 0) make_ready(next);
    }
  }
  for (const auto& node : graph.nodes) {
    if (unmet[node.get()] != 0) throw Flaw{CUDA_GRAPH_INSTANTIATE_INVALID_STRUCTURE, node.get()};
  }
  return order;
}

void add_steps(const Graph& graph, Plan& plan, std::vector<Step>& steps) {
  plan.references.push_back(graph.references);
  plan.conditions.insert(plan.conditions.end(), graph.conditions.begin(), graph.conditions.end());
  for (const Node* node : in_running_order(graph)) {
    if (node->type() == CU_GRAPH_NODE_TYPE_GRAPH) {
      add_steps(*node->children[0], plan, steps);
    } else if (node->is_enabled) {
      Step& step = steps.emplace_back(Step{node->operation, {}});
      if (node->operation->allocation) plan.memory_nodes.push_back(node->operation.get());
      for (const auto& body : node->children) add_steps(*body, plan, step.bodies.emplace_back());
    }
  }
}

std::shared_ptr<const Plan> plan_of(const Graph& graph) {
  auto plan = std::make_shared<Plan>();
  add_steps(graph, *plan, plan->steps);
  return plan;
}

const Plan& current_plan(Exec& exec) {
  if (!exec.plan) exec.plan = plan_of(*exec.graph);
  return *exec.plan;
}

void check_for_device_launch(const Graph& graph) {
  const Context* context = nullptr;
  for_each_node(graph, [&](Node& node) {
    const Operation& operation = *node.operation;
    if (node.type() == CU_GRAPH_NODE_TYPE_GRAPH) return;
    const bool reaches_operands =
        std::all_of(operation.operands.begin(), operation.operands.end(),
                    [](const Operand& operand) { return operand.device != CU_DEVICE_INVALID; });
    if (node.type() > CU_GRAPH_NODE_TYPE_MEMSET || !reaches_operands) {
      throw Flaw{CUDA_GRAPH_INSTANTIATE_NODE_OPERATION_NOT_SUPPORTED, &node};
    }
    if (context != nullptr && context != operation.context.get()) {
      throw Flaw{CUDA_GRAPH_INSTANTIATE_MULTIPLE_CTXS_NOT_SUPPORTED, &node};
    }
    context = operation.context.get();
  });
  require(context != nullptr);
}

std::shared_ptr<Exec> instantiate(CUgraph handle, cuuint64_t flags) {
  const auto graph = all_graphs().graphs.at(handle);
  const bool for_device = (flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) != 0;
  require(flags < 2 * CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY && graph->parent == nullptr &&
          !(for_device && (flags & CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH) != 0));
  require(!is_being_captured(*graph), CUDA_ERROR_ILLEGAL_STATE);
  require(graph->instances == 0 || !is_unique(*graph), CUDA_ERROR_NOT_SUPPORTED);
  if (for_device) check_for_device_launch(*graph);
  auto exec = std::make_shared<Exec>();
  exec->plan = plan_of(*graph);
  for (const auto& condition : exec->plan->conditions) {
    if (!condition->is_used) throw Flaw{CUDA_GRAPH_INSTANTIATE_CONDITIONAL_HANDLE_UNUSED, nullptr};
  }
  exec->graph = copy_of(*graph);
  exec->source = graph;
  exec->flags = flags & ~cuuint64_t{CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD};
  for_each_node(*exec->graph, [&](Node& node) { exec->by_original_id[node.original_id] = &node; });
  return exec;
}

unsigned& value_of(const Condition& condition) {
  return *reinterpret_cast<unsigned*>(condition.word->bytes);
}

void run(std::span<const Step> steps, const std::shared_ptr<Context>& context);

void run_conditional(const Step& step, const std::shared_ptr<Context>& context) {
  const unsigned& value = value_of(*step.operation->condition);
  const CUgraphConditionalNodeType type = step.operation->parameters.conditional.type;
  if (type == CU_GRAPH_COND_TYPE_WHILE) {
    while (value != 0 && context->error == CUDA_SUCCESS) run(step.bodies[0], context);
    return;
  }
  const std::size_t chosen = type == CU_GRAPH_COND_TYPE_SWITCH ? value : value != 0 ? 0 : 1;
  if (chosen < step.bodies.size()) run(step.bodies[chosen], context);
}

void run(std::span<const Step> steps, const std::shared_ptr<Context>& context) {
  for (const Step& step : steps) {
    if (context->error != CUDA_SUCCESS) return;
    const Operation& operation = *step.operation;
    if (operation.work) {
      operation.work();
    } else if (operation.condition) {
      run_conditional(step, context);
    } else if (operation.parameters.type == CU_GRAPH_NODE_TYPE_HOST) {
      host_work(context, operation.parameters.host.fn, operation.parameters.host.userData)();
    }
  }
}

void assign_defaults(const Plan& plan) {
  for (const auto& condition : plan.conditions) {
    if (condition->flags != 0) value_of(*condition) = condition->default_value;
  }
}

// An event node takes effect at the launch, as the call would, so it ends one task of the stream.
void launch(Exec& exec, const std::shared_ptr<Stream>& stream) {
  const Plan& plan = current_plan(exec);
  for (const Step& step : plan.steps) {
    const Operation& operation = *step.operation;
    require(!operation.context || operation.context->id == operation.context_id,
            CUDA_ERROR_CONTEXT_IS_DESTROYED);
  }
  launch_allocations(plan.memory_nodes,
                     (exec.flags & CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH) != 0);
  Markers after{exec.last_launch};
  for (auto first = plan.steps.begin();;) {
    const auto last = std::find_if(first, plan.steps.end(),
                                   [](const Step& step) { return step.operation->event; });
    auto work = [&plan, first, last, context = stream->context] {
      if (first == plan.steps.begin()) assign_defaults(plan);
      run({first, last}, context);
    };
    exec.last_launch = enqueue(stream, {work, std::move(after), false, exec.plan});
    if (last == plan.steps.end()) return;
    const Operation& operation = *last->operation;
    if (operation.parameters.type == CU_GRAPH_NODE_TYPE_EVENT_RECORD) {
      record(*operation.event, stream);
    }
    after = {latest_record(*operation.event)};
    first = last + 1;
  }
}

void upload(Exec& exec, const std::shared_ptr<Stream>& stream) {
  back_allocations(current_plan(exec).memory_nodes);
  exec.last_launch = enqueue(stream, {nullptr, {exec.last_launch}});
}

CUresult submit(CUgraphExec handle, CUstream stream_handle, decltype(launch) how) {
  return api([&](Call& call) {
    const auto exec = all_graphs().execs.at(handle);
    const auto stream = call.stream(stream_handle);
    call.make_room(stream);
    how(*exec, stream);
  });
}

}  // namespace

CUresult cuGraphInstantiateWithParams(CUgraphExec* handle, CUgraph graph,
                                      CUDA_GRAPH_INSTANTIATE_PARAMS* parameters) {
  return api([&](Call& call) {
    out(parameters).result_out = CUDA_GRAPH_INSTANTIATE_ERROR;
    parameters->hErrNode_out = nullptr;
    call.context();
    require(handle != nullptr);
    std::shared_ptr<Stream> stream;
    if ((parameters->flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD) != 0) {
      stream = call.stream(parameters->hUploadStream);
      call.make_room(stream);
    }
    try {
      const auto exec = instantiate(graph, parameters->flags);
      if (stream) upload(*exec, stream);
      *handle = all_graphs().execs.add(exec);
    } catch (const Flaw& flaw) {
      parameters->result_out = flaw.result;
      parameters->hErrNode_out = reinterpret_cast<CUgraphNode>(flaw.node);
      return CUDA_ERROR_INVALID_VALUE;
    }
    ++graph_of(graph).instances;
    parameters->result_out = CUDA_GRAPH_INSTANTIATE_SUCCESS;
    return CUDA_SUCCESS;
  });
}

extern "C" CUresult cuGraphInstantiateWithParams_ptsz(CUgraphExec* handle, CUgraph graph,
                                                      CUDA_GRAPH_INSTANTIATE_PARAMS* parameters) {
  const bool is_default = parameters != nullptr && parameters->hUploadStream == nullptr;
  if (is_default) parameters->hUploadStream = CU_STREAM_PER_THREAD;
  const CUresult result = cuGraphInstantiateWithParams(handle, graph, parameters);
  if (is_default) parameters->hUploadStream = nullptr;
  return result;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* handle, CUgraph graph, unsigned long long flags) {
  CUDA_GRAPH_INSTANTIATE_PARAMS parameters{};
  parameters.flags = flags;
  // It has no stream to upload in.
  const bool is_valid = (flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD) == 0;
  return cuGraphInstantiateWithParams(handle, graph, is_valid ? &parameters : nullptr);
}

CUresult cuGraphInstantiate_v2(CUgraphExec* handle, CUgraph graph, CUgraphNode* error_node,
                               char* log, std::size_t log_size) {
  CUDA_GRAPH_INSTANTIATE_PARAMS parameters{};
  const CUresult result = cuGraphInstantiateWithParams(handle, graph, &parameters);
  if (error_node != nullptr) *error_node = parameters.hErrNode_out;
  const bool has_cycle = parameters.result_out == CUDA_GRAPH_INSTANTIATE_INVALID_STRUCTURE;
  if (log != nullptr) std::snprintf(log, log_size, "%s", has_cycle ? "the graph has a cycle" : "");
  return result;
}

CUresult cuGraphInstantiate(CUgraphExec* handle, CUgraph graph, CUgraphNode* error_node, char* log,
                            std::size_t log_size) {
  return cuGraphInstantiate_v2(handle, graph, error_node, log, log_size);
}

CUresult cuGraphExecGetFlags(CUgraphExec handle, cuuint64_t* flags) {
  return api([&](Call&) { out(flags) = exec_of(handle).flags; });
}

CUresult cuGraphExecDestroy(CUgraphExec handle) {
  return api([&](Call&) {
    if (const auto source = exec_of(handle).source.lock()) --source->instances;
    all_graphs().execs.remove(handle);
  });
}

CUresult cuGraphLaunch(CUgraphExec handle, CUstream stream) {
  return submit(handle, stream, launch);
}

CUresult cuGraphUpload(CUgraphExec handle, CUstream stream) {
  return submit(handle, stream, upload);
}
