// What the client knows of graphs.
#pragma once

#include <array>
#include <vector>

#include "client/call/handle_table.hpp"
#include "proto/api/driver/tables/graphs.h"

namespace rgpu::client {

// It owns what the parameters that were last read from it point at.
struct GraphNode : Object {
  static constexpr Kind kKind = Kind::kGraphNode;

  std::vector<std::byte> bytes;
  std::size_t size = 0;
  std::vector<void*> pointers;
  std::vector<CUgraph> bodies;
};

struct GraphExec : Object {
  static constexpr Kind kKind = Kind::kGraphExec;

  rgpuGraphFacts facts{};
  std::vector<rgpuGraphOperand> operands;
  HandleId launched_in = 0;  // the context in which the driver has accepted a launch
};

}  // namespace rgpu::client
