#include "server/simulator/device/graphs/allocation.hpp"

#include <algorithm>
#include <utility>

#include "server/simulator/device/usage.hpp"

using namespace rgpu::cpu;

namespace {

struct Usage {
  cuuint64_t used = 0;
  cuuint64_t used_high = 0;
  cuuint64_t reserved = 0;
  cuuint64_t reserved_high = 0;
};

struct Allocations {
  std::map<std::uint64_t, std::weak_ptr<Allocation>> by_region_id;
  std::set<std::shared_ptr<Allocation>> unfreed;  // which outlive their graphs
  std::array<Usage, kMaxDevices> usage;
};

Allocations& allocations() {
  static auto* const instance = new Allocations;
  return *instance;
}

std::ptrdiff_t bytes_of(const Allocation& allocation) {
  return static_cast<std::ptrdiff_t>(ptx::round_up(allocation.region->size, kAllocationUnit));
}

void set_backed(Allocation& allocation, bool is_backed) {
  if (std::exchange(allocation.region->is_backed, is_backed) == is_backed) return;
  Usage& usage = allocations().usage[allocation.region->device];
  const std::ptrdiff_t change = is_backed ? bytes_of(allocation) : -bytes_of(allocation);
  usage.used += change;
  publish_unbacked(allocation.region->device, -change);
  usage.reserved = std::max(usage.reserved, usage.used);
  usage.used_high = std::max(usage.used_high, usage.used);
  usage.reserved_high = std::max(usage.reserved_high, usage.reserved);
}

// Work that was submitted before a free may still use the address.
void free_outside_graph(const std::shared_ptr<Allocation>& allocation) {
  require(allocations().unfreed.erase(allocation) != 0);
  const auto& context = allocation->context;
  if (!context->busy_streams.empty()) enqueue_after_all(context, {nullptr, {}, false, allocation});
}

Usage& usage_of(Call& call, CUdevice device) {
  call.primary_context(device);

  return allocations().usage[device];
}

}  // namespace

namespace rgpu::cpu {

Allocation::~Allocation() {
  if (!region) return;
  set_backed(*this, false);
  allocations().by_region_id.erase(region->id);
  release_own(region);
  publish_unbacked(region->device, -bytes_of(*this));
}

std::shared_ptr<Allocation> new_allocation(Call& call, std::uint64_t graph_id,
                                           const CUDA_MEM_ALLOC_NODE_PARAMS_v2& parameters) {
  Region region;
  region.kind = Region::kGraph;
  region.is_backed = false;
  region.size = parameters.bytesize;
  region.device = parameters.poolProps.location.id;
  region.access = std::make_shared<Access>();
  for (const auto& access : std::span(parameters.accessDescs, parameters.accessDescCount)) {
    (*region.access)[access.location.id] = access.flags;
  }
  (*region.access)[region.device] = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
  auto allocation = std::make_shared<Allocation>();
  allocation->context = call.context();
  allocation->graph_id = graph_id;
  allocation->region = call.driver.memory.allocate(std::move(region));
  publish_unbacked(allocation->region->device, bytes_of(*allocation));
  allocation->region->on_free = [weak = std::weak_ptr(allocation)] {
    free_outside_graph(weak.lock());
  };
  allocations().by_region_id[allocation->region->id] = allocation;
  return allocation;
}

std::shared_ptr<Allocation> allocation_to_free(std::uint64_t graph_id, CUdeviceptr address) {
  const auto region = driver().memory.find(address);
  require(region && region->kind == Region::kGraph && region->address == address);
  auto allocation = allocations().by_region_id.at(region->id).lock();
  auto& graphs = allocation->freeing_graphs;
  // Either its own graph frees it, or others do.
  require(graph_id == allocation->graph_id ? graphs.empty()
                                           : !graphs.contains(allocation->graph_id));
  require(graphs.insert(graph_id).second);
  return allocation;
}

void back_allocations(std::span<const Operation* const> operations) {
  for (const Operation* operation : operations) {
    if (operation->parameters.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
      set_backed(*operation->allocation, true);
    }
  }
}

void launch_allocations(std::span<const Operation* const> operations, bool frees_first) {
  if (operations.empty()) return;
  auto unfreed = allocations().unfreed;
  for (const Operation* operation : operations) {
    if (operation->parameters.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
      require(unfreed.insert(operation->allocation).second || frees_first);
    } else {
      require(unfreed.erase(operation->allocation) != 0);
    }
  }
  allocations().unfreed = std::move(unfreed);
  back_allocations(operations);
}

}  // namespace rgpu::cpu

CUresult cuDeviceGraphMemTrim(CUdevice device) {
  return api([&](Call& call) {
    Usage& usage = usage_of(call, device);
    for (const auto& [id, weak] : allocations().by_region_id) {
      const auto allocation = weak.lock();
      if (allocation->region->device == device && !allocations().unfreed.contains(allocation)) {
        set_backed(*allocation, false);
      }
    }
    usage.reserved = usage.used;
  });
}

CUresult cuDeviceGetGraphMemAttribute(CUdevice device, CUgraphMem_attribute attribute,
                                      void* value) {
  return api([&](Call& call) {
    const Usage& usage = usage_of(call, device);
    const std::array values{usage.used, usage.used_high, usage.reserved, usage.reserved_high};
    require(static_cast<unsigned>(attribute) < values.size());
    out(static_cast<cuuint64_t*>(value)) = values[attribute];
  });
}

CUresult cuDeviceSetGraphMemAttribute(CUdevice device, CUgraphMem_attribute attribute,
                                      void* value) {
  return api([&](Call& call) {
    Usage& usage = usage_of(call, device);
    require(out(static_cast<cuuint64_t*>(value)) == 0);
    if (attribute == CU_GRAPH_MEM_ATTR_USED_MEM_HIGH) {
      usage.used_high = usage.used;
    } else {
      require(attribute == CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH);
      usage.reserved_high = usage.reserved;
    }
  });
}
