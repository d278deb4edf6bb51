#include "server/simulator/device/memory/notifications.hpp"

#include <limits>

namespace rgpu::cpu {
namespace {

struct Listener {
  CUdevice device;
  CUasyncCallback function;
  void* data;
};

struct Listeners {
  std::mutex calling;  // held, without the driver's mutex, while one of them runs
  std::map<CUasyncCallbackHandle, Listener> all;
  std::shared_ptr<Stream> stream;
};

Listeners& listeners() {
  static auto* const instance = new Listeners;
  return *instance;
}

void deliver(CUasyncCallbackHandle handle, std::size_t excess) {
  const std::lock_guard turn(listeners().calling);
  std::unique_lock lock(driver().mutex);
  const auto found = listeners().all.find(handle);
  if (found == listeners().all.end()) return;
  const Listener listener = found->second;
  lock.unlock();
  CUasyncNotificationInfo news{CU_ASYNC_NOTIFICATION_TYPE_OVER_BUDGET, {{excess}}};
  listener.function(&news, listener.data, handle);
}

}  // namespace

// Only managed memory can exceed the budget, which is the device's memory.
void notify_if_over_budget(Call& call, CUdevice device) {
  if (listeners().all.empty()) return;
  const Memory& memory = call.driver.memory;
  std::size_t managed = 0;
  for (const auto& region : memory.within(0, std::numeric_limits<std::size_t>::max())) {
    if (region->is_managed() && region->device == device) managed += region->size;
  }
  if (managed <= memory.free_bytes(device)) return;
  const std::size_t excess = managed - memory.free_bytes(device);
  if (!listeners().stream) listeners().stream = private_stream();
  for (const auto& [handle, listener] : std::map(listeners().all)) {
    if (listener.device != device) continue;
    call.submit(listeners().stream, {[excess, to = handle] { deliver(to, excess); }});
  }
}

std::shared_ptr<Stream> private_stream() {
  const auto context = std::make_shared<Context>();
  context->id = ++driver().last_id;
  return Call::new_stream(context, CU_STREAM_NON_BLOCKING);
}

}  // namespace rgpu::cpu

using namespace rgpu::cpu;

CUresult cuDeviceRegisterAsyncNotification(CUdevice device, CUasyncCallback function, void* data,
                                           CUasyncCallbackHandle* handle) {
  return api([&](Call& call) {
    call.primary_context(device);
    require(function != nullptr);
    out(handle) = reinterpret_cast<CUasyncCallbackHandle>(++call.driver.last_id);
    listeners().all[*handle] = {device, function, data};
  });
}

CUresult cuDeviceUnregisterAsyncNotification(CUdevice device, CUasyncCallbackHandle handle) {
  return api([&](Call& call) {
    call.primary_context(device);
    const auto found = listeners().all.find(handle);
    require(found != listeners().all.end() && found->second.device == device);
    listeners().all.erase(found);
    call.unlocked([] { const std::lock_guard finished(listeners().calling); });
  });
}
