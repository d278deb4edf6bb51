// The driver's log, and its notifications.

#include <deque>

#include "generated/memory/worker_calls.hpp"

namespace rgpu::worker {
namespace {

struct Log : Part {
  std::mutex switching;  // taken before `mutex`, and held across the driver's calls
  CUlogsCallbackHandle collector = nullptr;
  std::mutex mutex;
  Buffer messages;
};

void collect_message(void* own, CUlogLevel level, char* message, size_t length) {
  Log& log = *static_cast<Log*>(own);
  const std::lock_guard lock(log.mutex);
  if (log.messages.size() + length > RGPU_LOG_BYTES) return;
  log.messages.put(rgpuLogMessage{level, static_cast<cuuint32_t>(length)});
  log.messages.append(bytes_at(message, length));
}

// Kept for ever, as the driver may be on its way to one when it is unregistered.
struct Listeners : Part {
  struct Listener {
    HostCalls* host_calls;
    cuuint64_t ticket;
  };

  std::mutex mutex;
  std::deque<Listener> all;
};

void pass_on(CUasyncNotificationInfo* news, void* own, CUasyncCallbackHandle) {
  if (news->type != CU_ASYNC_NOTIFICATION_TYPE_OVER_BUDGET) return;
  const auto& listener = *static_cast<const Listeners::Listener*>(own);
  const auto excess =
      std::min<cuuint64_t>((news->info.overBudget.bytesOverBudget + 1023) >> 10, INT32_MAX);
  listener.host_calls->call_client(listener.ticket, static_cast<int>(excess));
}

}  // namespace

CUresult by_hand::rgpuGetLogEnd(Request& request, CUlogIterator* iterator, unsigned flags) {
  return request.driver().cuLogsCurrent(iterator, flags);
}

CUresult by_hand::rgpuDumpLog(Request& request, rgpuBytes* lines, CUlogIterator* iterator,
                              size_t room, unsigned flags) {
  std::size_t size = std::min<std::size_t>(room, RGPU_LOG_BYTES);
  const auto buffer = request.lane().outputs.extend(size + 1);
  check(request.driver().cuLogsDumpToMemory(iterator, reinterpret_cast<char*>(buffer.data()), &size,
                                            flags));
  *lines = {buffer.data(), std::min(size, buffer.size())};
  return CUDA_SUCCESS;
}

CUresult by_hand::rgpuCollectLog(Request& request, rgpuBytes* messages, int collect) {
  auto& log = request.worker().parts.get<Log>();
  const std::lock_guard one_switcher(log.switching);
  if (collect != 0 && log.collector == nullptr) {
    check(request.driver().cuLogsRegisterCallback(collect_message, &log, &log.collector));
  } else if (collect == 0 && log.collector != nullptr) {
    check(request.driver().cuLogsUnregisterCallback(std::exchange(log.collector, nullptr)));
  }
  const std::lock_guard lock(log.mutex);
  Buffer& outputs = request.lane().outputs;
  outputs.append(log.messages.bytes());
  log.messages.clear();
  *messages = {outputs.data(), outputs.size()};
  return CUDA_SUCCESS;
}

CUresult by_hand::rgpuRegisterNotification(Request& request, CUasyncCallbackHandle* handle,
                                           CUdevice device, cuuint64_t ticket) {
  auto& listeners = request.worker().parts.get<Listeners>();
  const std::lock_guard lock(listeners.mutex);
  listeners.all.push_back({&request.worker().host_calls, ticket});
  return request.driver().cuDeviceRegisterAsyncNotification(device, pass_on, &listeners.all.back(),
                                                            handle);
}

}  // namespace rgpu::worker
