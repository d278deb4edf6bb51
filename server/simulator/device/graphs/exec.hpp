// An executable graph: a private copy of a graph, and the plan by which it runs.
#pragma once

#include "server/simulator/device/graphs/graph.hpp"

namespace rgpu::cpu {

struct Plan;  // in api_exec.cpp

struct Exec {
  std::shared_ptr<Graph> graph;
  std::weak_ptr<Graph> source;
  std::unordered_map<std::uint64_t, Node*> by_original_id;
  cuuint64_t flags = 0;
  Marker last_launch;
  // Launches in flight keep theirs. An update drops it, and the next launch makes another.
  std::shared_ptr<const Plan> plan;
};

inline Exec& exec_of(CUgraphExec handle) { return *all_graphs().execs.at(handle); }

}  // namespace rgpu::cpu
