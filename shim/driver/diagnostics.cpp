// The driver's log, core-dump settings and notifications. Files and callbacks are this process's.

#include <atomic>
#include <cstdio>
#include <mutex>

#include "client/call/entry.hpp"
#include "client/call/objects/memory.hpp"
#include "generated/memory/shim_calls.hpp"
#include "proto/api/driver/core_dumps.hpp"
#include "proto/api/driver/exports/refuse.hpp"

namespace rgpu::shim {
namespace {

using LogCallbacks = std::map<HandleId, std::pair<CUlogsCallback, void*>>;

// Not the session's, as NVIDIA's driver takes these calls before cuInit.
struct Diagnostics {
  std::mutex mutex;  // nothing is taken under it
  LogCallbacks log_callbacks;
  HandleId last_callback = 0;
  CoreDumpSettings core_dumps;
};

// Never destroyed, since exit handlers may call CUDA.
Diagnostics& state() {
  static auto* const instance = new Diagnostics;
  return *instance;
}

LogCallbacks log_callbacks() {
  const std::lock_guard lock(state().mutex);
  return state().log_callbacks;
}

// Before cuInit there is no server to tell.
template <class Body>
CUresult if_initialised(Body body) {
  const CUresult result = enter(0, nullptr, body);
  return result == CUDA_ERROR_NOT_INITIALIZED ? CUDA_SUCCESS : result;
}

std::atomic<bool> has_had_callbacks = false;  // spares other programs the mutex
thread_local bool inside_log_callback = false;

// Runs the callbacks for what the worker has collected, and tells it whether to go on.
CUresult deliver_log(Call& call, bool collect) {
  rgpuBytes received{};
  if (const CUresult result = remote::rgpuCollectLog(call, &received, collect)) return result;
  const std::string messages(as_text(bytes_at(received.data, received.size)));
  const auto callbacks = log_callbacks();
  const Unlocked unlocked(call.lock());
  const bool was_inside = std::exchange(inside_log_callback, true);
  for (Reader reader(bytes_at(messages.data(), messages.size())); !reader.done();) {
    const auto message = reader.get<rgpuLogMessage>();
    std::string words(as_text(reader.take(message.size)));
    for (const auto& [id, callback] : callbacks) {
      callback.first(callback.second, static_cast<CUlogLevel>(message.level), words.data(),
                     words.size());
    }
  }
  inside_log_callback = was_inside;
  return CUDA_SUCCESS;
}

CUresult get_core_dump(HandleId context, CUcoredumpSettings which, void* value, std::size_t* size) {
  const std::lock_guard lock(state().mutex);
  return state().core_dumps.get(context, which, value, size);
}

CUresult set_core_dump(std::string_view call, HandleId context, CUcoredumpSettings which,
                       const void* value, std::size_t* size) {
  const std::lock_guard lock(state().mutex);
  const CUresult result = state().core_dumps.set(context, which, value, size);
  if (result == CUDA_ERROR_NOT_SUPPORTED) {
    refuse(call,
           "the server's operator chooses where core dumps go, and turns them on with "
           "CUDA_ENABLE_COREDUMP_ON_EXCEPTION");
  }
  return result;
}

}  // namespace

void follow_log(Call& call) {
  if (has_had_callbacks && !inside_log_callback && !log_callbacks().empty())
    deliver_log(call, true);
}

CUresult by_hand::cuLogsRegisterCallback(CUlogsCallback callbackFunc, void* userData,
                                         CUlogsCallbackHandle* callback_out) {
  if (callbackFunc == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (const CUresult result = if_initialised([](Call& call) { return deliver_log(call, true); })) {
    return result;
  }
  const std::lock_guard lock(state().mutex);
  has_had_callbacks = true;
  const HandleId id = ++state().last_callback;
  state().log_callbacks[id] = {callbackFunc, userData};
  if (callback_out != nullptr) *callback_out = as_handle<CUlogsCallbackHandle>(id);
  return CUDA_SUCCESS;
}

CUresult by_hand::cuLogsUnregisterCallback(CUlogsCallbackHandle callback) {
  const LogCallbacks before = log_callbacks();
  if (!before.contains(id_of(callback))) return CUDA_ERROR_INVALID_VALUE;
  if_initialised([&](Call& call) { return deliver_log(call, before.size() > 1); });
  const std::lock_guard lock(state().mutex);
  state().log_callbacks.erase(id_of(callback));
  return CUDA_SUCCESS;
}

CUresult by_hand::cuLogsCurrent(CUlogIterator* iterator_out, unsigned int flags) {
  if (iterator_out == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *iterator_out = 0;
  return if_initialised(
      [&](Call& call) { return remote::rgpuGetLogEnd(call, iterator_out, flags); });
}

CUresult by_hand::cuLogsDumpToMemory(Call& call, CUlogIterator* iterator, char* buffer,
                                     size_t* size, unsigned int flags) {
  if (buffer == nullptr || size == nullptr || *size == 0) return CUDA_ERROR_INVALID_VALUE;
  const std::size_t room = std::exchange(*size, 0);
  rgpuBytes lines{};
  if (const CUresult result = remote::rgpuDumpLog(call, &lines, iterator, room, flags))
    return result;
  *size = as_text(bytes_at(lines.data, lines.size)).copy(buffer, room - 1);
  buffer[*size] = '\0';
  return CUDA_SUCCESS;
}

CUresult by_hand::cuLogsDumpToFile(Call& call, CUlogIterator* iterator, const char* pathToFile,
                                   unsigned int flags) {
  if (pathToFile == nullptr) return CUDA_ERROR_INVALID_VALUE;
  CUlogIterator place = iterator != nullptr ? *iterator : 0;
  rgpuBytes lines{};
  if (const CUresult result = remote::rgpuDumpLog(
          call, &lines, iterator != nullptr ? &place : nullptr, RGPU_LOG_BYTES, flags)) {
    return result;
  }
  const Uncancellable uncancellable;
  const Unlocked unlocked(call.lock());
  std::FILE* file = std::fopen(pathToFile, "we");
  if (file == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const bool written = lines.size == 0 || std::fwrite(lines.data, lines.size, 1, file) == 1;
  if (std::fclose(file) != 0 || !written) return CUDA_ERROR_INVALID_VALUE;
  if (iterator != nullptr) *iterator = place;
  return CUDA_SUCCESS;
}

CUresult by_hand::cuCoredumpGetAttribute(Call& call, CUcoredumpSettings attrib, void* value,
                                         size_t* size) {
  if (call.context() == nullptr) return call.check_context();
  return get_core_dump(call.context_id(), attrib, value, size);
}

CUresult by_hand::cuCoredumpGetAttributeGlobal(CUcoredumpSettings attrib, void* value,
                                               size_t* size) {
  return get_core_dump(CoreDumpSettings::kGlobal, attrib, value, size);
}

CUresult by_hand::cuCoredumpSetAttribute(Call& call, CUcoredumpSettings attrib, void* value,
                                         size_t* size) {
  if (call.context() == nullptr) return call.check_context();
  return set_core_dump("cuCoredumpSetAttribute", call.context_id(), attrib, value, size);
}

CUresult by_hand::cuCoredumpSetAttributeGlobal(CUcoredumpSettings attrib, void* value,
                                               size_t* size) {
  return set_core_dump("cuCoredumpSetAttributeGlobal", CoreDumpSettings::kGlobal, attrib, value,
                       size);
}

CUresult by_hand::cuDeviceRegisterAsyncNotification(Call& call, CUdevice device,
                                                    CUasyncCallback callbackFunc, void* userData,
                                                    CUasyncCallbackHandle* callback) {
  if (callbackFunc == nullptr) return CUDA_ERROR_INVALID_VALUE;
  // Null until the registration has returned, and what comes before that is dropped.
  const auto handle = std::make_shared<std::atomic<CUasyncCallbackHandle>>();
  const Ticket ticket = call.host_work().keep_function([=](std::optional<int> excess) {
    if (!excess || *handle == nullptr) return;
    CUasyncNotificationInfo news{CU_ASYNC_NOTIFICATION_TYPE_OVER_BUDGET,
                                 {{static_cast<unsigned long long>(*excess) << 10}}};
    callbackFunc(&news, userData, *handle);
  });
  const CUresult result = remote::rgpuRegisterNotification(call, callback, device, ticket);
  if (result != CUDA_SUCCESS || callback == nullptr) {
    call.host_work().cancel(call.lock(), ticket);
    return result;
  }
  call.session().find<Notification>(*callback)->function = ticket;
  *handle = *callback;
  return CUDA_SUCCESS;
}

CUresult by_hand::cuDeviceUnregisterAsyncNotification(Call& call, CUdevice device,
                                                      CUasyncCallbackHandle callback) {
  const auto* known = call.session().find<Notification>(callback);
  const Ticket ticket = known != nullptr ? known->function : 0;
  const CUresult result = remote::cuDeviceUnregisterAsyncNotification(call, device, callback);
  if (result == CUDA_SUCCESS) call.host_work().cancel(call.lock(), ticket);
  return result;
}

}  // namespace rgpu::shim
