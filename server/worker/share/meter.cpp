// Devices and contexts, as the share has them.

#include "server/worker/share/meter.hpp"

#include <map>
#include <mutex>

#include "server/worker/config.hpp"

namespace rgpu::worker {
namespace meter {
namespace {

const Driver* untouched;
std::array<std::atomic<const WorkerConfig::Device*>, kMaxServedDevices> by_ordinal;

std::mutex mutex;
std::map<CUcontext, const WorkerConfig::Device*> made_contexts;

CUresult note_context(CUresult result, const CUcontext* made, CUdevice device) {
  if (result != CUDA_SUCCESS) return result;
  ++tally().contexts_made;
  const std::lock_guard lock(mutex);
  if (made != nullptr) made_contexts[*made] = device_at(device);
  return result;
}

template <auto end>
CUresult end_context(CUcontext context) {
  std::unique_lock lock(mutex);
  const auto found = made_contexts.find(context);
  const Site site{found != made_contexts.end() ? found->second : nullptr, context};
  lock.unlock();
  if (const CUresult result = (real().*end)(context)) return result;
  forget_blocks(site);
  lock.lock();
  made_contexts.erase(context);
  return CUDA_SUCCESS;
}

CUresult forget_primary(CUdevice device) {
  forget_blocks({device_at(device), nullptr});
  settle_pools(false);
  return CUDA_SUCCESS;
}

CUresult release_primary(CUdevice device) {
  if (const CUresult result = real().cuDevicePrimaryCtxRelease_v2(device)) return result;
  unsigned flags = 0;
  int is_active = 1;
  real().cuDevicePrimaryCtxGetState(device, &flags, &is_active);
  return is_active != 0 ? CUDA_SUCCESS : forget_primary(device);
}

void follow_contexts(Driver& table) {
  table.cuCtxCreate_v2 = [](CUcontext* made, unsigned flags, CUdevice device) {
    return note_context(real().cuCtxCreate_v2(made, flags, device), made, device);
  };
  table.cuCtxCreate_v3 = [](CUcontext* made, CUexecAffinityParam* limits, int count, unsigned flags,
                            CUdevice device) {
    return note_context(real().cuCtxCreate_v3(made, limits, count, flags, device), made, device);
  };
  table.cuDevicePrimaryCtxRetain = [](CUcontext* context, CUdevice device) {
    return note_context(real().cuDevicePrimaryCtxRetain(context, device), nullptr, device);
  };
  table.cuCtxDestroy_v2 = end_context<&Driver::cuCtxDestroy_v2>;
  table.cuCtxDetach = end_context<&Driver::cuCtxDetach>;
  table.cuDevicePrimaryCtxRelease_v2 = release_primary;
  table.cuDevicePrimaryCtxReset_v2 = [](CUdevice device) {
    const CUresult result = real().cuDevicePrimaryCtxReset_v2(device);
    return result != CUDA_SUCCESS ? result : forget_primary(device);
  };
}

CUresult total_memory(std::size_t* bytes, CUdevice ordinal) {
  if (const CUresult result = real().cuDeviceTotalMem_v2(bytes, ordinal)) return result;
  const WorkerConfig::Device* device = device_at(ordinal);
  if (bytes != nullptr && device != nullptr && device->share != 0) *bytes = device->share;
  return CUDA_SUCCESS;
}

CUresult memory_info(std::size_t* free, std::size_t* total) {
  if (const CUresult result = real().cuMemGetInfo_v2(free, total)) return result;
  const WorkerConfig::Device* device = current_site().device;
  if (device == nullptr) return CUDA_SUCCESS;
  settle_pools(false);
  if (total != nullptr && device->share != 0) *total = device->share;
  if (free != nullptr) *free = std::min(*free, room_in(firm_account(device->index)));
  return CUDA_SUCCESS;
}

}  // namespace

const Driver& real() { return *untouched; }

// By UUID, since the client may have hidden devices or changed their order.
const WorkerConfig::Device* device_at(CUdevice ordinal) {
  const auto devices = std::span(config().devices).first(config().device_count);
  if (static_cast<std::size_t>(ordinal) >= devices.size()) return nullptr;
  if (const WorkerConfig::Device* known = by_ordinal[ordinal]) return known;
  CUuuid uuid{};
  const CUresult result = real().cuDeviceGetUuid_v2(&uuid, ordinal);
  if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_SUPPORTED) return nullptr;
  const Uuid wanted = std::bit_cast<Uuid>(uuid);
  const auto found = std::ranges::find(devices, wanted, &WorkerConfig::Device::uuid);
  const bool is_named = wanted != Uuid{} && found != devices.end();
  return by_ordinal[ordinal] = is_named ? &*found : &devices[ordinal];
}

Site current_site() {
  CUdevice ordinal = 0;
  const CUresult result = real().cuCtxGetDevice(&ordinal);
  if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_SUPPORTED) return {};
  Site site{device_at(ordinal)};
  const std::lock_guard lock(mutex);
  if (!made_contexts.empty()) real().cuCtxGetCurrent(&site.made);
  if (!made_contexts.contains(site.made)) site.made = nullptr;
  return site;
}

Account account_at(const CUmemLocation& location, bool is_managed) {
  const bool is_device = location.type == CU_MEM_LOCATION_TYPE_DEVICE;
  if (!is_device && !is_managed) return kPinnedAccount;
  const WorkerConfig::Device* device = is_device ? device_at(location.id) : current_site().device;
  const std::uint32_t index = (device != nullptr ? *device : config().devices.front()).index;
  return is_managed ? soft_account(index) : firm_account(index);
}

bool make_room(Charge& charge, std::uint64_t bytes) {
  if (charge.set(bytes)) return true;
  settle_pools(true);
  trim_graphs();
  return charge.set(bytes);
}

}  // namespace meter

std::unique_ptr<const Driver> metered(const Driver& driver) {
  using namespace meter;
  untouched = new Driver(driver);
  auto table = std::make_unique<Driver>(driver);
  table->cuDeviceTotalMem_v2 = total_memory;
  table->cuMemGetInfo_v2 = memory_info;
  follow_contexts(*table);
  count_blocks(*table);
  count_pools(*table);
  count_physical_memory(*table);
  count_graphs(*table);
  if (config().has_token) use_ipc_tickets(*table);
  return table;
}

}  // namespace rgpu::worker
