#include "server/worker/api/driver/graphs/nodes.hpp"

#include "generated/graphs/worker_calls.hpp"
#include "server/worker/api/driver/kernels/functions.hpp"
#include "server/worker/api/driver/memory/mirrors.hpp"

namespace rgpu::worker {
namespace {

void require(bool condition) { check(condition ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE); }

std::vector<rgpuParameter> parameters_of(const Driver& driver,
                                         const CUDA_KERNEL_NODE_PARAMS_v3& kernel,
                                         bool func_is_kernel) {
  const auto layout = kernel.func == nullptr ? layout_of(driver, kernel.kern)
                      : func_is_kernel ? layout_of(driver, reinterpret_cast<CUkernel>(kernel.func))
                                       : layout_of(driver, kernel.func);
  if (!layout) throw Rejection{CUDA_ERROR_NOT_SUPPORTED};
  return *layout;
}

bool is_kernel(Request& request, CUfunction function) {
  return request.worker().handles.known_id(Kind::kKernel, function) != 0;
}

void pack_kernel(Request& request, CUDA_KERNEL_NODE_PARAMS_v3& kernel, Buffer& tail) {
  if (kernel.kernelParams != nullptr) {
    void** each = kernel.kernelParams;
    for (const auto [offset, size] :
         parameters_of(request.driver(), kernel, is_kernel(request, kernel.func))) {
      while (tail.size() < offset) tail.put('\0');
      tail.append(bytes_at(*each++, size));
    }
    kernel.extra = nullptr;
  } else if (kernel.extra != nullptr) {
    const void* data = nullptr;
    std::size_t size = 0;
    for (void** word = kernel.extra; *word != CU_LAUNCH_PARAM_END; word += 2) {
      if (word[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) data = word[1];
      if (word[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) size = *static_cast<std::size_t*>(word[1]);
    }
    if (data != nullptr) tail.append(bytes_at(data, size));
  }
  reduce_to_flag(kernel.kernelParams);
  reduce_to_flag(kernel.extra);
}

// The driver does not know a graph's own allocation yet, but must not take it for pageable memory.
void check_operands(Request& request, CUDA_MEMCPY3D& copy) {
  check(for_each_operand(copy, [&](Operand& operand) {
    if (operand.type == CU_MEMORYTYPE_DEVICE ||
        is_safe_operand(request, operand.address, operand.span))
      return CUDA_SUCCESS;
    return std::exchange(operand.type, CU_MEMORYTYPE_DEVICE) == CU_MEMORYTYPE_UNIFIED
               ? CUDA_SUCCESS
               : CUDA_ERROR_INVALID_VALUE;
  }));
}

// Each older struct is the start of the one in the union.
template <class Older, class Whole>
void read(CUresult (*get)(CUgraphNode, Older*), CUgraphNode node, Whole& whole) {
  static_assert(sizeof(Older) <= sizeof(Whole));
  Older older{};
  check(get(node, &older));
  std::memcpy(&whole, &older, sizeof older);
}

void read_node(Request& request, CUgraphNode node, CUgraphNodeParams& out, Buffer& tail) {
  const Driver& driver = request.driver();
  switch (out.type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
      read(driver.cuGraphKernelNodeGetParams_v2, node, out.kernel);
      return pack_kernel(request, out.kernel, tail);
    case CU_GRAPH_NODE_TYPE_MEMCPY:
      read(driver.cuGraphMemcpyNodeGetParams, node, out.memcpy.copyParams);
      return check(for_each_operand(out.memcpy.copyParams, [&](Operand& operand) {
        operand.address = request.worker()
                              .mirrors.client_address(operand.address, operand.span)
                              .value_or(operand.address);
        return CUDA_SUCCESS;
      }));
    case CU_GRAPH_NODE_TYPE_MEMSET:
      return read(driver.cuGraphMemsetNodeGetParams, node, out.memset);
    case CU_GRAPH_NODE_TYPE_HOST:
      read(driver.cuGraphHostNodeGetParams, node, out.host);
      if (out.host.fn != client_caller(request.worker())) out.host.userData = nullptr;
      return reduce_to_flag(out.host.fn);
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP:
      read(driver.cuGraphBatchMemOpNodeGetParams, node, out.memOp);
      tail.append(std::as_bytes(std::span(out.memOp.paramArray, out.memOp.count)));
      return reduce_to_flag(out.memOp.paramArray);
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
      read(driver.cuGraphMemAllocNodeGetParams, node, out.alloc);
      tail.append(std::as_bytes(std::span(out.alloc.accessDescs, out.alloc.accessDescCount)));
      return reduce_to_flag(out.alloc.accessDescs);
    default:
      throw Rejection{CUDA_ERROR_INVALID_VALUE};
  }
}

}  // namespace

CUhostFn client_caller(Worker& worker) {
  static HostCalls& calls = worker.host_calls;
  return [](void* ticket) { calls.call_client(id_of(ticket)); };
}

Node::Node(Request& request, rgpuBytes encoded) {
  Reader reader(bytes_at(encoded.data, encoded.size));
  CUgraphNodeParams& node = parameters_ = reader.get<CUgraphNodeParams>();
  tail_.append(reader.rest());
  tail_size_ = tail_.size();
  require(for_each_handle(
      node, [&]<class Handle>(Handle& handle) { handle = request.find<Handle>(id_of(handle)); }));
  switch (node.type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
      decode_kernel(request, is_kernel(request, node.kernel.func));
      break;
    case CU_GRAPH_NODE_TYPE_MEMCPY:
      check_operands(request, node.memcpy.copyParams);
      break;
    case CU_GRAPH_NODE_TYPE_HOST:
      if (node.host.fn != nullptr) node.host.fn = client_caller(request.worker());
      break;
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP:
      point_at_tail(node.memOp.paramArray, node.memOp.count);
      break;
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
      node.alloc.poolProps.win32SecurityAttributes = nullptr;
      point_at_tail(node.alloc.accessDescs, node.alloc.accessDescCount);
      break;
    case CU_GRAPH_NODE_TYPE_CONDITIONAL:
      node.conditional.phGraph_out = nullptr;
      break;
    default:
      break;
  }
}

template <class T>
void Node::point_at_tail(T*& elements, std::size_t count) {
  if (elements == nullptr) return;
  if (count != tail_size_ / sizeof(T)) throw ProtocolError("a node's array differs from its count");
  elements = reinterpret_cast<T*>(tail_.data());
}

// In the form that the program used, which is the one that it reads back.
void Node::decode_kernel(Request& request, bool is_kernel) {
  CUDA_KERNEL_NODE_PARAMS_v3& kernel = parameters_.kernel;
  if (kernel.kernelParams != nullptr) {
    require(kernel.extra == nullptr);
    for (const auto [offset, size] : parameters_of(request.driver(), kernel, is_kernel)) {
      require(std::size_t{offset} + size <= tail_size_);
      pointers_.push_back(tail_.data() + offset);
    }
    kernel.kernelParams = pointers_.data();
  } else if (kernel.extra != nullptr) {
    pointers_ = {CU_LAUNCH_PARAM_BUFFER_POINTER, tail_.data(), CU_LAUNCH_PARAM_BUFFER_SIZE,
                 &tail_size_, CU_LAUNCH_PARAM_END};
    kernel.extra = tail_size_ != 0 ? pointers_.data() : nullptr;
  }
}

// The node's own id is bound after this, so the graphs that it makes are given to it by id.
CUresult by_hand::rgpuAddNode(Request& request, CUgraphNode* node, CUgraph graph,
                              const CUgraphNode* dependencies, const CUgraphEdgeData* edges,
                              size_t count, rgpuBytes parameters, rgpuBytes* made) {
  Node decoded(request, parameters);
  const CUgraphNodeParams& given = *decoded.get();
  check(request.driver().cuGraphAddNode_v2(&required(node), graph, dependencies, edges, count,
                                           decoded.get()));
  Buffer& out = request.lane().outputs;
  auto own = [&](CUgraph part) {
    const HandleId id = request.identify(part);
    request.worker().handles.set_owner(id, request.created());
    return id;
  };
  if (given.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
    out.put(given.alloc.dptr);
  } else if (given.type == CU_GRAPH_NODE_TYPE_CONDITIONAL) {
    for (CUgraph body : std::span(given.conditional.phGraph_out, given.conditional.size))
      out.put(own(body));
  } else if (given.type == CU_GRAPH_NODE_TYPE_GRAPH &&
             given.graph.ownership == CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE) {
    own(given.graph.graph);
  }
  *made = {out.data(), out.size()};
  return CUDA_SUCCESS;
}

CUresult by_hand::rgpuGetNode(Request& request, CUgraphNode node, CUgraphNodeType type,
                              rgpuBytes* parameters) {
  CUgraphNodeParams read{};
  read.type = type;
  Buffer tail;
  read_node(request, node, read, tail);
  // A function that the program has never seen ends with its kernel, which is visited first.
  HandleId kernel = 0;
  for_each_handle(read, [&]<class Handle>(Handle& handle) {
    HandleId id = request.worker().handles.known_id(Kind::kKernel, handle);
    if (id == 0) id = request.identify(handle, kind_of(handle) == Kind::kFunction ? kernel : 0);
    if (kind_of(handle) == Kind::kKernel) kernel = id;
    handle = as_handle<Handle>(id);
  });
  Buffer& out = request.lane().outputs;
  out.put(read);
  out.append(tail.bytes());
  *parameters = {out.data(), out.size()};
  return CUDA_SUCCESS;
}

CUresult by_hand::rgpuSetNode(Request& request, CUgraphNode node, rgpuBytes parameters) {
  return request.driver().cuGraphNodeSetParams(node, Node(request, parameters).get());
}

CUresult by_hand::rgpuGetNodeAttribute(Request& request, CUgraphNode node,
                                       rgpuLaunchAttribute* attribute) {
  get_attribute(request, required(attribute),
                [&](CUlaunchAttributeID id, CUlaunchAttributeValue* value) {
                  return request.driver().cuGraphKernelNodeGetAttribute(node, id, value);
                });
  return CUDA_SUCCESS;
}

CUresult by_hand::rgpuSetNodeAttribute(Request& request, CUgraphNode node,
                                       rgpuLaunchAttribute attribute) {
  const CUlaunchAttribute decoded = decode_attribute(request, attribute);
  return request.driver().cuGraphKernelNodeSetAttribute(node, decoded.id, &decoded.value);
}

}  // namespace rgpu::worker
