#include "server/worker/share/graphs.hpp"

#include <mutex>

#include "server/worker/dispatch/relaxed_capture.hpp"
#include "server/worker/share/meter.hpp"

namespace rgpu::worker::meter {
namespace {

using Peaks = std::map<CUdevice, std::uint64_t>;

std::recursive_mutex graphs_mutex;
std::map<CUgraphExec, Peaks> execs;
std::map<CUdevice, Charge> charges;  // what the driver has reserved for all graphs
CUgraphExec backed;  // the last to be given its memory, which no other has taken since
std::atomic<bool> any_allocates;

std::uint64_t reserved_on(CUdevice device) {
  cuuint64_t bytes = 0;
  real().cuDeviceGetGraphMemAttribute(device, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &bytes);
  return bytes;
}

Charge& charge_on(CUdevice device) {
  return charges.try_emplace(device, account_at({CU_MEM_LOCATION_TYPE_DEVICE, {device}}, false))
      .first->second;
}

// False if some device has more than there is room for. That is then counted all the same.
bool settle() {
  bool fits = true;
  for (auto& [device, charge] : charges) {
    const std::uint64_t bytes = reserved_on(device);
    if (charge.set(bytes)) continue;
    charge.force(bytes);
    fits = false;
  }
  return fits;
}

// Branches that may run side by side take more than the peak, so the upload has the last word.
CUresult try_upload(CUgraphExec exec, const Peaks& peaks, CUstream stream) {
  CUresult result = CUDA_SUCCESS;
  for (const auto& [device, bytes] : peaks) {
    Charge& charge = charge_on(device);
    if (!charge.set(charge.bytes() + std::min(bytes, UINT64_MAX - charge.bytes())))
      result = CUDA_ERROR_OUT_OF_MEMORY;
  }
  if (result == CUDA_SUCCESS) result = real().cuGraphUpload(exec, stream);
  return settle() ? result : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult back(CUgraphExec exec, const Peaks& peaks, CUstream stream) {
  CUresult result = try_upload(exec, peaks, stream);
  auto give_back = [&] {
    const RelaxedCapture relaxed(real(), true);
    real().cuStreamSynchronize(stream);
    settle_pools(true);
    trim_graphs();
  };
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    give_back();
    result = try_upload(exec, peaks, stream);
  }
  if (result == CUDA_ERROR_OUT_OF_MEMORY) give_back();
  backed = result == CUDA_SUCCESS ? exec : nullptr;
  return result;
}

template <auto start>
CUresult with_memory(CUgraphExec exec, CUstream stream) {
  if (!any_allocates) return (real().*start)(exec, stream);
  std::unique_lock lock(graphs_mutex);
  const auto found = execs.find(exec);
  if (found == execs.end()) {
    lock.unlock();
    return (real().*start)(exec, stream);
  }
  if (exec != backed) {
    if (const CUresult result = back(exec, found->second, stream)) return result;
  }
  const CUresult result = (real().*start)(exec, stream);
  settle();
  return result;
}

CUresult trim(CUdevice device) {
  const std::lock_guard lock(graphs_mutex);
  const CUresult result = real().cuDeviceGraphMemTrim(device);
  backed = nullptr;
  settle();
  return result;
}

CUresult destroy(CUgraphExec exec) {
  if (any_allocates) GraphNeeds().assign_to(exec);
  return real().cuGraphExecDestroy(exec);
}

}  // namespace

void GraphNeeds::add(CUgraphNode node, CUgraphNodeType type) {
  CUDA_MEM_ALLOC_NODE_PARAMS made{};
  if (type == CU_GRAPH_NODE_TYPE_MEM_FREE) {
    real().cuGraphMemFreeNodeGetParams(node, &made.dptr);
    if (const auto freed = live_.extract(made.dptr))
      held_[freed.mapped().first] -= freed.mapped().second;
  } else if (real().cuGraphMemAllocNodeGetParams(node, &made) == CUDA_SUCCESS) {
    const CUdevice device = made.poolProps.location.id;
    live_[made.dptr] = {device, made.bytesize};
    peaks_[device] = std::max(peaks_[device], held_[device] += made.bytesize);
  }
}

void GraphNeeds::assign_to(CUgraphExec exec) const {
  if (empty() && !any_allocates) return;
  const std::lock_guard lock(graphs_mutex);
  any_allocates = true;
  if (backed == exec) backed = nullptr;
  execs.erase(exec);
  if (!empty()) execs[exec] = peaks_;
}

void trim_graphs() {
  const std::unique_lock lock(graphs_mutex, std::try_to_lock);
  if (!lock) return;
  for (const auto& [device, charge] : charges) {
    const RelaxedCapture relaxed(real(), true);
    if (charge.bytes() != 0) trim(device);
  }
}

void count_graphs(Driver& table) {
  table.cuGraphLaunch = with_memory<&Driver::cuGraphLaunch>;
  table.cuGraphUpload = with_memory<&Driver::cuGraphUpload>;
  table.cuGraphExecDestroy = destroy;
  table.cuDeviceGraphMemTrim = trim;
}

}  // namespace rgpu::worker::meter
