// What a node does. An operation never changes, so clones, instances and launches share it.
#pragma once

#include "server/simulator/device/graphs/work.hpp"

namespace rgpu::cpu {

struct Allocation;  // in allocation.hpp

// The word that a conditional node reads. Its handle is its device address, where kernels write.
struct Condition {
  ~Condition();

  std::shared_ptr<Region> word;
  unsigned default_value = 0;
  unsigned flags = 0;
  bool is_used = false;
};

// What an update may not change about one end of a copy or fill.
struct Operand {
  CUmemorytype type{};
  CUdevice device = CU_DEVICE_INVALID;  // so for arrays and pageable memory
  const Context* owner = nullptr;

  bool operator==(const Operand&) const = default;
};

struct Operation {
  // As a query gives them back. Their pointers lead to the members below.
  CUgraphNodeParams parameters{};
  std::shared_ptr<Context> context;  // null if it needs none
  std::uint64_t context_id = 0;
  Work work;  // may be empty

  std::string kernel_name;
  bool is_cooperative = false;
  std::vector<std::byte> arguments;
  std::size_t arguments_size = 0;
  std::vector<void*> argument_list;  // kernelParams or extra
  std::vector<Operand> operands;
  std::vector<CUstreamBatchMemOpParams> memory_operations;
  std::vector<CUmemAccessDesc> accesses;
  std::shared_ptr<Event> event;
  std::shared_ptr<Allocation> allocation;
  std::shared_ptr<Condition> condition;
};

// Checks and copies the parameters.
std::shared_ptr<Operation> make_operation(Call& call, const CUgraphNodeParams& parameters,
                                          bool is_cooperative);

inline CUgraphNodeParams parameters_of_type(CUgraphNodeType type) {
  CUgraphNodeParams parameters{};
  parameters.type = type;
  return parameters;
}

Work host_work(const std::shared_ptr<Context>& context, CUhostFn function, void* data);
Work memory_operations_work(Call& call, const CUDA_BATCH_MEM_OP_NODE_PARAMS_v2& batch);

// Releases a region of a graph's own, unless the end of its context has done so.
void release_own(const std::shared_ptr<Region>& region);

// Names a feature of graphs that is not served, and fails.
[[noreturn]] void refuse_feature(std::string_view feature);

}  // namespace rgpu::cpu
