// Executable graphs, and what the client must know to launch them.

#include "generated/graphs/worker_calls.hpp"
#include "server/worker/api/driver/graphs/nodes.hpp"
#include "server/worker/share/graphs.hpp"

namespace rgpu::worker {
namespace {

constexpr std::size_t kLogBytes = 4096;

class Survey {
 public:
  explicit Survey(Request& request) : request_(request), driver_(request.driver()) {}

  // `top` is the node of the outermost graph in which this one lies, or null.
  void add_graph(CUgraph graph, CUgraphNode top, HandleId owner) {
    std::size_t count = 0;
    check(driver_.cuGraphGetNodes(graph, nullptr, &count));
    if (top == nullptr) facts_.nodes = count;
    std::vector<CUgraphNode> nodes(count);
    if (count != 0) check(driver_.cuGraphGetNodes(graph, nodes.data(), &count));
    for (CUgraphNode node : nodes) {
      CUgraphNodeParams parameters{};
      check(driver_.cuGraphNodeGetType(node, &parameters.type));
      if (parameters.type == CU_GRAPH_NODE_TYPE_MEMCPY)
        check(driver_.cuGraphMemcpyNodeGetParams(node, &parameters.memcpy.copyParams));
      if (parameters.type == CU_GRAPH_NODE_TYPE_GRAPH)
        check(driver_.cuGraphChildGraphNodeGetGraph(node, &parameters.graph.graph));
      if (parameters.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC ||
          parameters.type == CU_GRAPH_NODE_TYPE_MEM_FREE)
        needs_.add(node, parameters.type);
      add_node(parameters, top != nullptr ? top : node, owner);
    }
  }

  void add_node(CUgraphNodeParams& parameters, CUgraphNode top, HandleId owner) {
    switch (parameters.type) {
      case CU_GRAPH_NODE_TYPE_MEMCPY:
        for_each_operand(parameters.memcpy.copyParams, [&](const Operand& operand) {
          if (const auto address =
                  request_.worker().mirrors.client_address(operand.address, operand.span)) {
            operands_.put(rgpuGraphOperand{request_.identify(top, owner), *address, operand.span});
          }
          return CUDA_SUCCESS;
        });
        break;
      case CU_GRAPH_NODE_TYPE_GRAPH:
        add_graph(parameters.graph.graph, top, owner);
        break;
      case CU_GRAPH_NODE_TYPE_HOST:
        facts_.calls_host = 1;
        break;
      case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
      case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP:
        facts_.waits = 1;
        break;
      case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
      case CU_GRAPH_NODE_TYPE_MEM_FREE:
        facts_.allocates = 1;
        break;
      default:
        break;
    }
    if (operands_.size() > kMaxArrayBytes) throw Rejection{CUDA_ERROR_NOT_SUPPORTED};
  }

  const meter::GraphNeeds& needs() const { return needs_; }

  // With the other outputs of the call, which come first.
  void give(rgpuBytes* facts, rgpuBytes* verdict = nullptr, const rgpuGraphVerdict& given = {},
            rgpuBytes* log = nullptr, std::string_view words = {}) {
    Buffer& out = request_.lane().outputs;
    out.put(given);
    out.append(bytes_at(words.data(), words.size()));
    const std::size_t start = out.size();
    out.put(facts_);
    out.append(operands_.bytes());
    if (verdict != nullptr) *verdict = {out.data(), sizeof given};
    if (log != nullptr) *log = {out.data() + sizeof given, words.size()};
    *facts = {out.data() + start, out.size() - start};
  }

 private:
  Request& request_;
  const Driver& driver_;
  rgpuGraphFacts facts_{};
  Buffer operands_;
  meter::GraphNeeds needs_;
};

}  // namespace

CUresult by_hand::rgpuInstantiate(Request& request, CUgraphExec* exec, CUgraph graph,
                                  rgpuInstantiation form, cuuint64_t flags, CUstream upload_stream,
                                  rgpuBytes* verdict, rgpuBytes* log, rgpuBytes* facts) {
  const Driver& driver = request.driver();
  Survey survey(request);
  survey.add_graph(graph, nullptr, request.subject());
  // An upload takes the graph's memory, so it must be one that is counted.
  const bool uploads = form != RGPU_WITH_FLAGS &&
                       (flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD) != 0 && !survey.needs().empty();
  if (uploads) flags &= ~cuuint64_t{CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD};
  CUDA_GRAPH_INSTANTIATE_PARAMS parameters{flags, upload_stream, nullptr,
                                           CUDA_GRAPH_INSTANTIATE_ERROR};
  std::array<char, kLogBytes + 1> words{};
  CUresult result = form == RGPU_WITH_FLAGS ? driver.cuGraphInstantiateWithFlags(exec, graph, flags)
                    : form == RGPU_WITH_LOG
                        ? driver.cuGraphInstantiate_v2(exec, graph, &parameters.hErrNode_out,
                                                       words.data(), kLogBytes)
                        : driver.cuGraphInstantiateWithParams(exec, graph, &parameters);
  if (result == CUDA_SUCCESS && exec != nullptr) {
    survey.needs().assign_to(*exec);
    if (uploads) result = driver.cuGraphUpload(*exec, upload_stream);
    if (result != CUDA_SUCCESS) {
      driver.cuGraphExecDestroy(std::exchange(*exec, nullptr));
      parameters.result_out = CUDA_GRAPH_INSTANTIATE_ERROR;
    }
  }
  survey.give(
      facts, verdict,
      {parameters.result_out, request.identify(parameters.hErrNode_out, request.subject()), 0}, log,
      words.data());
  return result;
}

CUresult by_hand::rgpuUpdateExec(Request& request, CUgraphExec exec, CUgraph graph,
                                 rgpuBytes* verdict, rgpuBytes* facts) {
  const HandleId owner = request.identify(graph);
  Survey survey(request);
  survey.add_graph(graph, nullptr, owner);
  CUgraphExecUpdateResultInfo info{CU_GRAPH_EXEC_UPDATE_ERROR, nullptr, nullptr};
  const CUresult result = request.driver().cuGraphExecUpdate_v2(exec, graph, &info);
  if (result == CUDA_SUCCESS) survey.needs().assign_to(exec);
  survey.give(facts, verdict,
              {info.result, request.identify(info.errorNode, owner),
               request.identify(info.errorFromNode, owner)});
  return result;
}

CUresult by_hand::rgpuSetExecNode(Request& request, CUgraphExec exec, CUgraphNode node,
                                  rgpuBytes parameters, rgpuBytes* facts) {
  Node decoded(request, parameters);
  Survey survey(request);
  survey.add_node(*decoded.get(), node, 0);
  survey.give(facts);
  return request.driver().cuGraphExecNodeSetParams(exec, node, decoded.get());
}

CUresult by_hand::rgpuLaunchGraph(Request& request, CUgraphExec exec, CUstream stream,
                                  rgpuTicket ticket, const rgpuGraphOperand* operands,
                                  size_t count) {
  const Driver& driver = request.driver();
  if (ticket == 0) return driver.cuGraphLaunch(exec, stream);
  Mirrors& mirrors = request.worker().mirrors;
  std::vector<Extent> extents;
  for (std::size_t i = 0; operands != nullptr && i < count; ++i)
    extents.push_back({operands[i].address, operands[i].size});
  const auto watch = mirrors.watch(extents);
  const auto unwatch = [&mirrors, watch] { mirrors.unwatch(watch); };
  CUresult result = driver.cuGraphLaunch(exec, stream);
  if (result == CUDA_SUCCESS) {
    result = request.worker().host_calls.enqueue(driver, stream, ticket, RGPU_STREAM_CALLBACK,
                                                 {.afterwards = unwatch});
  }
  if (result != CUDA_SUCCESS) unwatch();
  return result;
}

}  // namespace rgpu::worker
