// A graph's description in Graphviz's DOT language.
#include <cstdio>

#include "proto/base/text.hpp"
#include "server/simulator/device/graphs/graph.hpp"

using namespace rgpu;
using namespace rgpu::cpu;

namespace {

struct Kind {
  const char* name;
  unsigned detail_flag;
};

// By CUgraphNodeType.
constexpr std::array<Kind, CU_GRAPH_NODE_TYPE_CONDITIONAL + 1> kKinds{{
    {"KERNEL", CU_GRAPH_DEBUG_DOT_FLAGS_KERNEL_NODE_PARAMS},
    {"MEMCPY", CU_GRAPH_DEBUG_DOT_FLAGS_MEMCPY_NODE_PARAMS},
    {"MEMSET", CU_GRAPH_DEBUG_DOT_FLAGS_MEMSET_NODE_PARAMS},
    {"HOST", CU_GRAPH_DEBUG_DOT_FLAGS_HOST_NODE_PARAMS},
    {"GRAPH", 0},
    {"EMPTY", 0},
    {"EVENT_WAIT", CU_GRAPH_DEBUG_DOT_FLAGS_EVENT_NODE_PARAMS},
    {"EVENT_RECORD", CU_GRAPH_DEBUG_DOT_FLAGS_EVENT_NODE_PARAMS},
    {"EXT_SEMAS_SIGNAL", 0},
    {"EXT_SEMAS_WAIT", 0},
    {"MEM_ALLOC", CU_GRAPH_DEBUG_DOT_FLAGS_MEM_ALLOC_NODE_PARAMS},
    {"MEM_FREE", CU_GRAPH_DEBUG_DOT_FLAGS_MEM_FREE_NODE_PARAMS},
    {"BATCH_MEM_OP", CU_GRAPH_DEBUG_DOT_FLAGS_BATCH_MEM_OP_NODE_PARAMS},
    {"CONDITIONAL", CU_GRAPH_DEBUG_DOT_FLAGS_CONDITIONAL_NODE_PARAMS},
}};

template <class T>
std::string address_of(T* pointer) {
  return hex(reinterpret_cast<std::uintptr_t>(pointer));
}

const char* letter_of(const Operand& operand) {
  return operand.type == CU_MEMORYTYPE_HOST ? "H" : operand.type == CU_MEMORYTYPE_ARRAY ? "A" : "D";
}

std::string details_of(const Operation& operation) {
  const CUgraphNodeParams& p = operation.parameters;
  switch (p.type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
      return text("grid ", p.kernel.gridDimX, ",", p.kernel.gridDimY, ",", p.kernel.gridDimZ,
                  " block ", p.kernel.blockDimX, ",", p.kernel.blockDimY, ",", p.kernel.blockDimZ,
                  " shared ", p.kernel.sharedMemBytes);
    case CU_GRAPH_NODE_TYPE_MEMCPY:
      return text("extent ", p.memcpy.copyParams.WidthInBytes, ",", p.memcpy.copyParams.Height, ",",
                  p.memcpy.copyParams.Depth);
    case CU_GRAPH_NODE_TYPE_MEMSET:
      return text("address ", hex(p.memset.dst), " value ", p.memset.value, " element ",
                  p.memset.elementSize, " extent ", p.memset.width, ",", p.memset.height);
    case CU_GRAPH_NODE_TYPE_HOST:
      return text("function ", address_of(p.host.fn), " data ", address_of(p.host.userData));
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
      return text("address ", hex(p.alloc.dptr), " size ", p.alloc.bytesize);
    case CU_GRAPH_NODE_TYPE_MEM_FREE:
      return text("address ", hex(p.free.dptr));
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP:
      return text("count ", p.memOp.count);
    case CU_GRAPH_NODE_TYPE_CONDITIONAL:
      return text("handle ", hex(p.conditional.handle), " type ", p.conditional.type);
    default:
      return operation.event ? text("event ", address_of(operation.event.get())) : "";
  }
}

std::string label_of(const Node& node, unsigned flags) {
  auto wants = [flags](unsigned flag) {
    return (flags & (flag | CU_GRAPH_DEBUG_DOT_FLAGS_VERBOSE)) != 0;
  };
  const Operation& operation = *node.operation;
  const Kind& kind = kKinds[node.type()];
  std::string label = kind.name;
  if (node.type() == CU_GRAPH_NODE_TYPE_KERNEL) {
    label += text("\\n", operation.kernel_name);
    if (wants(CU_GRAPH_DEBUG_DOT_FLAGS_KERNEL_NODE_ATTRIBUTES)) {
      label +=
          text("\\npriority ", attribute_of(node, CU_LAUNCH_ATTRIBUTE_PRIORITY).priority,
               " cooperative ", attribute_of(node, CU_LAUNCH_ATTRIBUTE_COOPERATIVE).cooperative);
    }
  } else if (node.type() == CU_GRAPH_NODE_TYPE_MEMCPY) {
    label += text("\\n", letter_of(operation.operands[0]), "to", letter_of(operation.operands[1]));
  }
  if (wants(kind.detail_flag)) label += text("\\n", details_of(operation));
  if (wants(CU_GRAPH_DEBUG_DOT_FLAGS_HANDLES)) label += text("\\nhandle ", address_of(&node));
  return label;
}

std::string statements_of(const Graph& graph, unsigned flags) {
  std::string lines;
  for (const auto& node : graph.nodes) {
    lines += text("node_", node->id, " [label=\"", label_of(*node, flags), "\"];\n");
    for (const Edge& edge : node->dependencies) {
      lines += text("node_", edge.from->id, " -> node_", node->id,
                    is_default(edge.data) ? ";\n" : " [style=dashed];\n");
    }
    for (const auto& child : node->children) {
      lines += text("subgraph cluster_", child->id, " {\nlabel=\"in node_", node->id, "\";\n",
                    statements_of(*child, flags), "}\n");
    }
  }
  return lines;
}

bool write_file(const char* path, const std::string& contents) {
  std::FILE* const file = std::fopen(path, "we");
  if (file == nullptr) return false;
  const bool is_written = std::fputs(contents.c_str(), file) >= 0;
  return std::fclose(file) == 0 && is_written;
}

}  // namespace

CUresult cuGraphDebugDotPrint(CUgraph handle, const char* path, unsigned flags) {
  return api([&](Call& call) {
    require(path != nullptr);
    const std::string dot = text("digraph dot {\n", statements_of(graph_of(handle), flags), "}\n");
    require(call.unlocked([&] { return write_file(path, dot); }), CUDA_ERROR_OPERATING_SYSTEM);
  });
}
