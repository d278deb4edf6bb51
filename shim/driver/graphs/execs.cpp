// Executable graphs.

#include "client/call/objects/graphs.hpp"
#include "client/memory/coherence.hpp"
#include "generated/graphs/shim_calls.hpp"
#include "shim/driver/graphs/nodes.hpp"

namespace rgpu::shim {
namespace {

// Empty if the call did not reach the driver.
std::optional<rgpuGraphVerdict> verdict_in(rgpuBytes bytes) {
  if (bytes.size == 0) return std::nullopt;
  return Reader(bytes_at(bytes.data, bytes.size)).get<rgpuGraphVerdict>();
}

struct Instantiation {
  rgpuInstantiation form;
  cuuint64_t flags = 0;
  CUstream upload_stream = nullptr;
  std::optional<rgpuGraphVerdict> verdict{};
  rgpuBytes log{};
};

CUresult instantiate(Call& call, CUgraphExec* exec, CUgraph graph, Instantiation& how) {
  rgpuBytes verdict{};
  rgpuBytes facts{};
  const CUresult result = remote::rgpuInstantiate(call, exec, graph, how.form, how.flags,
                                                  how.upload_stream, &verdict, &how.log, &facts);
  how.verdict = verdict_in(verdict);
  if (result != CUDA_SUCCESS || exec == nullptr) return result;
  if ((how.flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) != 0) {
    how.verdict.reset();
    remote::cuGraphExecDestroy(call, std::exchange(*exec, nullptr));
    return call.refuse("a kernel cannot launch a graph, whose handle means nothing on the server");
  }
  learn_facts(call, *exec, nullptr, facts);
  return CUDA_SUCCESS;
}

// PyTorch counts a captured graph's nodes, and instantiates it next. Once a program has done that,
// the count comes with an instantiation, which is given back unless the program's next call wants
// it.
struct CountedGraph : Part {
  HandleId graph = 0;
  std::uint64_t serial = 0;
  std::optional<cuuint64_t> flags;  // of the instantiation that is expected, or has been made
};

// Null if that fails. A graph that allocates may have only one executable graph.
const GraphExec* instantiate_ahead(Call& call, CUgraph graph, cuuint64_t flags) {
  CUgraphExec handle = nullptr;
  Instantiation how{RGPU_WITH_FLAGS, flags};
  if (instantiate(call, &handle, graph, how) != CUDA_SUCCESS) return nullptr;
  Session& session = call.session();
  const auto* exec = session.find<GraphExec>(handle);
  if (exec == nullptr || exec->facts.allocates != 0 || session.spare_exec != 0) {
    remote::cuGraphExecDestroy(call, handle);
    return nullptr;
  }
  session.spare_exec = exec->id;
  session.has_spare_memory = true;
  return exec;
}

// A graph that calls the host or copies its pageable memory ends in a host function of ours. Until
// that has run, later copies know that host memory may still change, and the worker may use the
// operands.
Ticket expect_end(Call& call, const GraphExec& exec) {
  if (exec.facts.calls_host == 0 && exec.operands.empty()) return 0;
  std::vector<std::shared_ptr<Mirror>> borrowed;
  borrowed.reserve(exec.operands.size());
  for (const rgpuGraphOperand& operand : exec.operands) {
    borrowed.push_back(
        call.mirrors().borrow({as_handle<std::byte*>(operand.address), operand.size}));
  }
  return call.host_work().expect_function([borrowed](std::optional<int>) {});
}

}  // namespace

CUresult by_hand::cuGraphInstantiate(Call& call, CUgraphExec* phGraphExec, CUgraph hGraph,
                                     CUgraphNode* phErrorNode, char* logBuffer, size_t bufferSize) {
  Instantiation how{RGPU_WITH_LOG};
  const CUresult result = instantiate(call, phGraphExec, hGraph, how);
  if (!how.verdict) return result;
  if (phErrorNode != nullptr) *phErrorNode = as_handle<CUgraphNode>(how.verdict->node);
  if (logBuffer != nullptr && bufferSize != 0) {
    logBuffer[as_text(bytes_at(how.log.data, how.log.size)).copy(logBuffer, bufferSize - 1)] = '\0';
  }
  return result;
}

CUresult by_hand::cuGraphInstantiateWithFlags(Call& call, CUgraphExec* phGraphExec, CUgraph hGraph,
                                              unsigned long long flags) {
  Session& session = call.session();
  auto& counted = session.parts.get<CountedGraph>();
  const bool follows_count =
      counted.graph == id_of(hGraph) && counted.serial == session.client.serial();
  if (follows_count && counted.flags == flags && session.spare_exec != 0 && phGraphExec != nullptr)
    return answer(phGraphExec, as_handle<CUgraphExec>(std::exchange(session.spare_exec, 0)));
  Instantiation how{RGPU_WITH_FLAGS, flags};
  const CUresult result = instantiate(call, phGraphExec, hGraph, how);
  if (follows_count && result == CUDA_SUCCESS) counted.flags = flags;
  return result;
}

CUresult by_hand::cuGraphGetNodes(Call& call, CUgraph hGraph, CUgraphNode* nodes,
                                  size_t* numNodes) {
  Session& session = call.session();
  if (nodes != nullptr || numNodes == nullptr || hGraph == nullptr ||
      std::exchange(session.plain_graph, 0) != id_of(hGraph) ||
      !call.shortcuts().allow(Shortcut::kPrefetch))
    return remote::cuGraphGetNodes(call, hGraph, nodes, numNodes);
  auto& counted = session.parts.get<CountedGraph>();
  const GraphExec* exec = counted.flags ? instantiate_ahead(call, hGraph, *counted.flags) : nullptr;
  const CUresult result = exec != nullptr ? answer(numNodes, exec->facts.nodes)
                                          : remote::cuGraphGetNodes(call, hGraph, nodes, numNodes);
  counted.graph = id_of(hGraph);
  counted.serial = session.client.serial();
  return result;
}

CUresult by_hand::cuGraphInstantiateWithParams(Call& call, CUgraphExec* phGraphExec, CUgraph hGraph,
                                               CUDA_GRAPH_INSTANTIATE_PARAMS* instantiateParams) {
  if (instantiateParams == nullptr) return CUDA_ERROR_INVALID_VALUE;
  Instantiation how{RGPU_WITH_PARAMETERS, instantiateParams->flags};
  if ((how.flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD) != 0) {
    how.upload_stream = instantiateParams->hUploadStream != nullptr
                            ? instantiateParams->hUploadStream
                            : call.default_stream();
  }
  const CUresult result = instantiate(call, phGraphExec, hGraph, how);
  const rgpuGraphVerdict verdict =
      how.verdict.value_or(rgpuGraphVerdict{CUDA_GRAPH_INSTANTIATE_ERROR, 0, 0});
  instantiateParams->result_out = static_cast<CUgraphInstantiateResult>(verdict.result);
  instantiateParams->hErrNode_out = as_handle<CUgraphNode>(verdict.node);
  return result;
}

CUresult by_hand::cuGraphExecUpdate_v2(Call& call, CUgraphExec hGraphExec, CUgraph hGraph,
                                       CUgraphExecUpdateResultInfo* resultInfo) {
  rgpuBytes encoded{};
  rgpuBytes facts{};
  const CUresult result = remote::rgpuUpdateExec(call, hGraphExec, hGraph, &encoded, &facts);
  const rgpuGraphVerdict verdict =
      verdict_in(encoded).value_or(rgpuGraphVerdict{CU_GRAPH_EXEC_UPDATE_ERROR, 0, 0});
  if (resultInfo != nullptr) {
    *resultInfo = {static_cast<CUgraphExecUpdateResult>(verdict.result),
                   as_handle<CUgraphNode>(verdict.node), as_handle<CUgraphNode>(verdict.from_node)};
  }
  if (result == CUDA_SUCCESS) learn_facts(call, hGraphExec, nullptr, facts);
  return result;
}

CUresult by_hand::cuGraphExecUpdate(Call& call, CUgraphExec hGraphExec, CUgraph hGraph,
                                    CUgraphNode* hErrorNode_out,
                                    CUgraphExecUpdateResult* updateResult_out) {
  CUgraphExecUpdateResultInfo info{};
  const CUresult result = cuGraphExecUpdate_v2(call, hGraphExec, hGraph, &info);
  if (hErrorNode_out != nullptr) *hErrorNode_out = info.errorNode;
  if (updateResult_out != nullptr) *updateResult_out = info.result;
  return result;
}

// The first launch waits, as a kernel's does.
CUresult by_hand::cuGraphLaunch(Call& call, CUgraphExec hGraph, CUstream hStream) {
  auto* exec = call.session().find<GraphExec>(hGraph);
  if (exec == nullptr) return remote::rgpuLaunchGraph(call, hGraph, hStream, 0, nullptr, 0);
  const bool accepted = exec->launched_in == call.context_id() && exec->facts.allocates == 0;
  const std::vector<rgpuGraphOperand> operands = exec->operands;
  const Ticket follows = exec->facts.waits != 0 ? call.host_work().last_ticket() : 0;
  const Ticket end = expect_end(call, *exec);
  if (exec->facts.waits != 0) call.hold(call.stream(hStream), Holds::Cause::kWait);

  CUresult result = publish(call, hStream, Mirror::Reader::kGraphs);
  if (result == CUDA_SUCCESS) {
    if (const StreamView view = call.stream(hStream)) view.add_work(std::max(follows, end));
    result = remote::rgpuLaunchGraph(call, hGraph, hStream, end, operands.data(), operands.size(),
                                     wait_if(!accepted, Why::kFirstTime));
  }
  if (result != CUDA_SUCCESS) {
    call.host_work().cancel(call.lock(), end);
  } else if ((exec = call.session().find<GraphExec>(hGraph)) != nullptr) {
    exec->launched_in = call.context_id();
  }
  return result;
}

}  // namespace rgpu::shim
