// Graphs that allocate. Their memory is taken when they are uploaded or launched.
#pragma once

#include <map>

#include "server/worker/driver.hpp"

namespace rgpu::worker::meter {

// The most that a graph holds at once on each device, if its nodes run in the order given.
class GraphNeeds {
 public:
  // Takes nodes that allocate or free.
  void add(CUgraphNode node, CUgraphNodeType type);

  bool empty() const { return peaks_.empty(); }

  // For an executable graph that was just made or updated from those nodes.
  void assign_to(CUgraphExec exec) const;

 private:
  std::map<CUdeviceptr, std::pair<CUdevice, std::uint64_t>> live_;
  std::map<CUdevice, std::uint64_t> held_;
  std::map<CUdevice, std::uint64_t> peaks_;
};

}  // namespace rgpu::worker::meter
