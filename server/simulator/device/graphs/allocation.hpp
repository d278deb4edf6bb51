// The memory of allocation nodes. Its address and bytes exist from the node's creation; whether it
// counts as allocated changes at the calls that launch and free, and not in stream order.
#pragma once

#include <span>

#include "server/simulator/device/graphs/operation.hpp"

namespace rgpu::cpu {

struct Allocation {
  ~Allocation();

  std::shared_ptr<Region> region;
  std::shared_ptr<Context> context;  // that was current at its creation
  std::uint64_t graph_id = 0;
  std::set<std::uint64_t> freeing_graphs;
};

std::shared_ptr<Allocation> new_allocation(Call& call, std::uint64_t graph_id,
                                           const CUDA_MEM_ALLOC_NODE_PARAMS_v2& parameters);
std::shared_ptr<Allocation> allocation_to_free(std::uint64_t graph_id, CUdeviceptr address);

// These take a graph's allocation and free nodes, in the order in which they run.
void back_allocations(std::span<const Operation* const> operations);
void launch_allocations(std::span<const Operation* const> operations, bool frees_first);

}  // namespace rgpu::cpu
