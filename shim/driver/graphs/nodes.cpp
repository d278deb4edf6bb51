#include "shim/driver/graphs/nodes.hpp"

#include "client/call/events.hpp"
#include "client/call/objects/graphs.hpp"
#include "client/memory/coherence.hpp"
#include "client/memory/device_memory.hpp"
#include "generated/graphs/shim_calls.hpp"
#include "shim/driver/kernels/functions.hpp"
#include "shim/driver/kernels/word_operations.hpp"

namespace rgpu::shim {
namespace {

// Nodes are copied with their graphs, so their functions are kept for good.
struct HostFunctions : Part {
  using Function = std::pair<HandleId, HandleId>;
  std::map<Function, Ticket> tickets;
  std::map<Ticket, Function> functions;
};

CUresult find_kernel_function(Call& call, const CUDA_KERNEL_NODE_PARAMS_v3& kernel,
                              Function*& function) {
  const HandleId given = kernel.func != nullptr ? id_of(kernel.func) : id_of(kernel.kern);
  if (given == 0) return CUDA_ERROR_INVALID_VALUE;
  const bool names_context =
      kernel.ctx != nullptr && call.session().find<Function>(given) == nullptr;
  return find_function(call, given, names_context ? id_of(kernel.ctx) : call.context_id(),
                       function);
}

CUresult encode_kernel(Call& call, CUDA_KERNEL_NODE_PARAMS_v3& kernel, Bytes& tail) {
  Function* function = nullptr;
  if (const CUresult result = find_kernel_function(call, kernel, function)) return result;
  if (const CUresult result =
          pack_parameters(call, *function, kernel.kernelParams, kernel.extra, tail))
    return result;
  // Beside a function the driver ignores these, and programs leave them unset.
  if (call.session().find<Function>(kernel.func) != nullptr) kernel.ctx = nullptr;
  if (kernel.func != nullptr) kernel.kern = nullptr;
  reduce_to_flag(kernel.kernelParams);
  reduce_to_flag(kernel.extra);
  expose_parameters(call, tail);
  return CUDA_SUCCESS;
}

CUresult encode_operand(Call& call, Operand& operand) {
  if (operand.type == CU_MEMORYTYPE_DEVICE &&
      call.session().ranges.find(operand.address) == nullptr)
    return CUDA_SUCCESS;
  CUdeviceptr device = 0;
  const CUresult result =
      reach_for_graph(call, bytes_at(as_handle<void*>(operand.address), operand.span), device);
  operand.address = device;
  return result;
}

template <class T>
CUresult encode_array(T*& elements, std::size_t count, Bytes& tail) {
  if (count > kMaxArrayBytes / sizeof(T)) return CUDA_ERROR_INVALID_VALUE;
  if (elements != nullptr) tail = bytes_at(elements, count * sizeof(T));
  reduce_to_flag(elements);
  return CUDA_SUCCESS;
}

CUresult encode_pointers(Call& call, CUgraphNodeParams& node, Bytes& tail) {
  switch (node.type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
      return encode_kernel(call, node.kernel, tail);
    case CU_GRAPH_NODE_TYPE_MEMCPY:
      return for_each_operand(node.memcpy.copyParams,
                              [&](Operand& operand) { return encode_operand(call, operand); });
    case CU_GRAPH_NODE_TYPE_MEMSET:
      return expose(call, node.memset.dst);
    case CU_GRAPH_NODE_TYPE_HOST:
      if (node.host.fn != nullptr)
        node.host.userData =
            as_handle<void*>(keep_host_function(call, node.host.fn, node.host.userData));
      reduce_to_flag(node.host.fn);
      return CUDA_SUCCESS;
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
      lose_track(call, node.eventRecord.event);
      return CUDA_SUCCESS;
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP:
      if (const CUresult result = expose_operations(call, node.memOp.paramArray, node.memOp.count))
        return result;
      return encode_array(node.memOp.paramArray, node.memOp.count, tail);
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
      return encode_array(node.alloc.accessDescs, node.alloc.accessDescCount, tail);
    case CU_GRAPH_NODE_TYPE_EXT_SEMAS_SIGNAL:
    case CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT:
      return call.refuse("graphics, video and external resources cannot cross a network");
    default:
      return CUDA_SUCCESS;
  }
}

// `send` is given the wire form.
template <class Send>
CUresult with_encoded(Call& call, CUgraphNodeParams node, Send send) {
  Bytes tail;
  if (const CUresult result = encode_pointers(call, node, tail)) return result;
  Buffer encoded;
  encoded.put(node);
  encoded.append(tail);
  return send(rgpuBytes{encoded.data(), encoded.size()});
}

CUresult decode_kernel(Call& call, CUgraphNode handle, CUDA_KERNEL_NODE_PARAMS_v3& kernel) {
  Function* function = nullptr;
  if (const CUresult result = find_kernel_function(call, kernel, function)) return result;
  auto* node = call.session().find<GraphNode>(handle);
  if (node == nullptr) return CUDA_ERROR_INVALID_VALUE;
  node->size = node->bytes.size();
  node->pointers.clear();
  if (kernel.extra != nullptr) {
    node->pointers = {CU_LAUNCH_PARAM_BUFFER_POINTER, node->bytes.data(),
                      CU_LAUNCH_PARAM_BUFFER_SIZE, &node->size, CU_LAUNCH_PARAM_END};
    kernel.extra = node->pointers.data();
  } else if (kernel.kernelParams != nullptr) {
    for (const auto [offset, size] : function->parameters) {
      if (std::size_t{offset} + size > node->size)
        throw ProtocolError("a node lacks its kernel's parameters");
      node->pointers.push_back(node->bytes.data() + offset);
    }
    kernel.kernelParams = node->pointers.data();
  }
  return CUDA_SUCCESS;
}

CUresult decode_operand(const Call& call, Operand& operand) {
  const Range* range = call.session().ranges.find(operand.address);
  if (operand.type == CU_MEMORYTYPE_HOST && range != nullptr && range->memory == Memory::kAlias) {
    operand.address += range->mirror->address() - range->base;
  }
  return CUDA_SUCCESS;
}

}  // namespace

Ticket keep_host_function(Call& call, CUhostFn function, void* data) {
  auto& kept = call.session().parts.get<HostFunctions>();
  const HostFunctions::Function key{std::bit_cast<HandleId>(function), address_of(data)};
  Ticket& ticket = kept.tickets[key];
  if (ticket == 0) {
    ticket =
        call.host_work().keep_function([function, data](std::optional<int>) { function(data); });
    kept.functions[ticket] = key;
  }
  return ticket;
}

CUresult add_node(Call& call, const Placement& placement, CUgraphNodeParams& parameters) {
  if (placement.node == nullptr) return CUDA_ERROR_INVALID_VALUE;
  rgpuBytes made{};
  if (const CUresult result = with_encoded(call, parameters, [&](rgpuBytes encoded) {
        return remote::rgpuAddNode(call, placement.node, placement.graph, placement.dependencies,
                                   placement.edges, placement.count, encoded, &made);
      })) {
    return result;
  }
  Reader outputs(bytes_at(made.data, made.size));
  HandleTable& handles = call.session().handles;
  auto* node = call.session().find<GraphNode>(*placement.node);
  if (node == nullptr) return CUDA_ERROR_INVALID_VALUE;
  auto own = [&](HandleId graph) RGPU_LOCKED {
    if (Object* object = handles.find(graph, Kind::kGraph)) handles.set_owner(*object, node->id);
  };
  if (parameters.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
    // Whether it is allocated depends on launches, so it is not recorded, and every use asks.
    parameters.alloc.dptr = outputs.get<CUdeviceptr>();
    if (!claim_addresses(call, parameters.alloc.dptr, parameters.alloc.bytesize))
      return CUDA_ERROR_OUT_OF_MEMORY;
  } else if (parameters.type == CU_GRAPH_NODE_TYPE_CONDITIONAL) {
    while (!outputs.done())
      own(id_of(node->bodies.emplace_back(as_handle<CUgraph>(outputs.get<HandleId>()))));
    parameters.conditional.phGraph_out = node->bodies.data();
  } else if (parameters.type == CU_GRAPH_NODE_TYPE_GRAPH &&
             parameters.graph.ownership == CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE) {
    own(id_of(parameters.graph.graph));
  }
  return CUDA_SUCCESS;
}

CUresult get_node(Call& call, CUgraphNode handle, CUgraphNodeParams& parameters) {
  rgpuBytes encoded{};
  if (const CUresult result = remote::rgpuGetNode(call, handle, parameters.type, &encoded))
    return result;
  auto* node = call.session().find<GraphNode>(handle);
  if (node == nullptr) return CUDA_ERROR_INVALID_VALUE;
  Reader reader(bytes_at(encoded.data, encoded.size));
  parameters = reader.get<CUgraphNodeParams>();
  node->bytes.assign(reader.rest().begin(), reader.rest().end());
  switch (parameters.type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
      return decode_kernel(call, handle, parameters.kernel);
    case CU_GRAPH_NODE_TYPE_MEMCPY:
      return for_each_operand(parameters.memcpy.copyParams,
                              [&](Operand& operand) { return decode_operand(call, operand); });
    case CU_GRAPH_NODE_TYPE_HOST: {
      const auto& functions = call.session().parts.get<HostFunctions>().functions;
      const auto found = functions.find(address_of(parameters.host.userData));
      if (found == functions.end())
        return call.refuse("the node's function is in the server's process");
      parameters.host = {as_handle<CUhostFn>(found->second.first),
                         as_handle<void*>(found->second.second)};
      return CUDA_SUCCESS;
    }
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP:
      parameters.memOp.paramArray = reinterpret_cast<CUstreamBatchMemOpParams*>(node->bytes.data());
      return CUDA_SUCCESS;
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
      parameters.alloc.accessDescs = reinterpret_cast<CUmemAccessDesc*>(node->bytes.data());
      return CUDA_SUCCESS;
    default:
      return CUDA_SUCCESS;
  }
}

CUresult set_node(Call& call, CUgraphNode node, const CUgraphNodeParams& parameters) {
  return with_encoded(call, parameters,
                      [&](rgpuBytes encoded) { return remote::rgpuSetNode(call, node, encoded); });
}

CUresult set_exec_node(Call& call, CUgraphExec exec, CUgraphNode node,
                       const CUgraphNodeParams& parameters) {
  return with_encoded(call, parameters, [&](rgpuBytes encoded) {
    rgpuBytes facts{};
    const CUresult result = remote::rgpuSetExecNode(call, exec, node, encoded, &facts);
    if (result == CUDA_SUCCESS) learn_facts(call, exec, node, facts);
    return result;
  });
}

void learn_facts(Call& call, CUgraphExec handle, CUgraphNode changed, rgpuBytes facts) {
  auto* exec = call.session().find<GraphExec>(handle);
  if (exec == nullptr) return;
  Reader reader(bytes_at(facts.data, facts.size));
  const auto learnt = reader.get<rgpuGraphFacts>();
  exec->facts.calls_host |= learnt.calls_host;
  if (changed == nullptr) exec->facts.nodes = learnt.nodes;
  exec->facts.waits |= learnt.waits;
  exec->facts.allocates |= learnt.allocates;
  std::erase_if(exec->operands, [&](const rgpuGraphOperand& operand) {
    return changed == nullptr || operand.node == id_of(changed);
  });
  while (!reader.done()) exec->operands.push_back(reader.get<rgpuGraphOperand>());
}

}  // namespace rgpu::shim
