// A graph node's parameters on the wire: a CUgraphNodeParams, and then what it points at.
//
// Each handle is replaced by its name. Each other pointer is 1 if it was set, and its target
// follows the struct: a kernel's packed parameters, memory operations, access descriptors, or the
// names of a conditional node's graphs. A copy's host addresses are those of the worker's mirrors.
// A host node's `userData` is the ticket of a function that the client keeps.
#pragma once

#include "proto/api/driver/strided_copy.hpp"
#include "proto/wire/codec.hpp"
#include "proto/wire/handle_kind.hpp"

namespace rgpu {

static_assert(sizeof(CUgraphNodeParams) == 256 && sizeof(CUmemAccessDesc) == 12);

template <class Pointer>
void reduce_to_flag(Pointer& pointer) {
  pointer = as_handle<Pointer>(pointer != nullptr);
}

// Visits each handle by reference. False for a type of node that cannot cross the wire.
template <class Visit>
bool for_each_handle(CUgraphNodeParams& node, Visit visit) {
  CUDA_MEMCPY3D& copy = node.memcpy.copyParams;
  switch (node.type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
      visit(node.kernel.kern);
      visit(node.kernel.func);
      visit(node.kernel.ctx);
      return true;
    case CU_GRAPH_NODE_TYPE_MEMCPY:
      visit(node.memcpy.copyCtx);
      if (copy.srcMemoryType == CU_MEMORYTYPE_ARRAY) visit(copy.srcArray);
      if (copy.dstMemoryType == CU_MEMORYTYPE_ARRAY) visit(copy.dstArray);
      return true;
    case CU_GRAPH_NODE_TYPE_MEMSET:
      visit(node.memset.ctx);
      return true;
    case CU_GRAPH_NODE_TYPE_GRAPH:
      visit(node.graph.graph);
      return true;
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
      visit(node.eventWait.event);
      return true;
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP:
      visit(node.memOp.ctx);
      return true;
    case CU_GRAPH_NODE_TYPE_CONDITIONAL:
      visit(node.conditional.ctx);
      return true;
    case CU_GRAPH_NODE_TYPE_HOST:
    case CU_GRAPH_NODE_TYPE_EMPTY:
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
    case CU_GRAPH_NODE_TYPE_MEM_FREE:
      return true;
    default:
      return false;
  }
}

// One end of a copy that is not in an array.
struct Operand {
  CUmemorytype type;
  std::uint64_t address;  // of its first row
  std::uint64_t span;
};

// `visit` may change an operand's type and address. Stops at the first that is not a success.
template <class Visit>
CUresult for_each_operand(CUDA_MEMCPY3D& copy, Visit visit) {
  const StridedCopy shape = strided(copy);
  auto end = [&](const CopyEnd& named, CUmemorytype& type, auto& host, CUdeviceptr& device) {
    if (named.is_array() || shape.is_empty()) return CUDA_SUCCESS;
    const auto strides = linear_strides(named, shape);
    if (!strides) return CUDA_ERROR_INVALID_VALUE;
    Operand operand{static_cast<CUmemorytype>(named.type), named.place + strides->offset,
                    strides->span};
    const CUresult result = visit(operand);
    if ((type = operand.type) == CU_MEMORYTYPE_HOST) {
      host = as_handle<void*>(operand.address - strides->offset);
    } else {
      device = operand.address - strides->offset;
    }
    return result;
  };
  const CUresult result = end(shape.to, copy.dstMemoryType, copy.dstHost, copy.dstDevice);
  return result != CUDA_SUCCESS ? result
                                : end(shape.from, copy.srcMemoryType, copy.srcHost, copy.srcDevice);
}

}  // namespace rgpu
