// The log of failed calls, and the settings of core dumps.
#include <cstdio>
#include <cstring>
#include <utility>

#include "proto/api/driver/core_dumps.hpp"
#include "proto/api/driver/errors.hpp"
#include "proto/api/driver/exports/refuse.hpp"
#include "server/simulator/device/call.hpp"

using namespace rgpu;
using namespace rgpu::cpu;

namespace {

constexpr std::size_t kLogEntries = 100;
constexpr std::string_view kLossNotice = "[CUDA][W] Earlier messages were lost\n";

struct State {
  // Recursive, as a callback runs under it and may read the log. Never taken under the driver's.
  std::recursive_mutex log_mutex;
  std::deque<std::string> entries;
  CUlogIterator end = 0;
  std::map<std::uintptr_t, std::pair<CUlogsCallback, void*>> callbacks;
  std::uintptr_t last_callback = 0;
  bool is_calling_back = false;

  CoreDumpSettings core_dumps;  // under the driver's mutex
};

State& state() {
  static auto* const instance = new State;
  return *instance;
}

// The log works before cuInit, and its own calls leave no entry.
template <class Body>
CUresult log_api(Body body) noexcept try {
  const std::lock_guard lock(state().log_mutex);
  body(state());
  return CUDA_SUCCESS;
} catch (...) {
  return result_of_exception();
}

// The newest entries from `start` on that fit into `room` bytes.
std::string dump(const State& log, const CUlogIterator* start, std::size_t room) {
  const std::size_t wanted = log.end - (start != nullptr ? *start : 0);
  require(wanted <= log.end);
  auto text_of_last = [&](std::size_t count) {
    std::string lines(count < wanted ? kLossNotice : "");
    for (std::size_t i = log.entries.size() - count; i < log.entries.size(); ++i) {
      lines += log.entries[i] + '\n';
    }
    return lines;
  };
  std::size_t count = std::min(wanted, log.entries.size());
  while (count > 1 && text_of_last(count).size() > room) --count;
  return text_of_last(count);
}

CUresult set_core_dump(std::string_view name, std::uint64_t context, CUcoredumpSettings which,
                       const void* value, std::size_t* size) {
  const CUresult result = state().core_dumps.set(context, which, value, size);
  if (result == CUDA_ERROR_NOT_SUPPORTED) refuse(name, "the CPU device writes no core dumps");
  return result;
}

}  // namespace

CUresult cpu::logged(CUresult result) noexcept {
  log_api([&](State& log) {
    const char* name = error_words(result).name;
    std::string message = text("Returning ", static_cast<int>(result), " (", name, ")");
    if (log.entries.size() == kLogEntries) log.entries.pop_front();
    log.entries.push_back("[CUDA][E] " + message);
    ++log.end;
    if (std::exchange(log.is_calling_back, true)) return;
    for (const auto& [handle, callback] : std::map(log.callbacks)) {
      callback.first(callback.second, CU_LOG_LEVEL_ERROR, message.data(), message.size());
    }
    log.is_calling_back = false;
  });
  return result;
}

CUresult cuLogsRegisterCallback(CUlogsCallback function, void* data, CUlogsCallbackHandle* handle) {
  return log_api([&](State& log) {
    require(function != nullptr);
    log.callbacks[++log.last_callback] = {function, data};
    if (handle != nullptr) *handle = reinterpret_cast<CUlogsCallbackHandle>(log.last_callback);
  });
}

CUresult cuLogsUnregisterCallback(CUlogsCallbackHandle handle) {
  return log_api([&](State& log) {
    require(log.callbacks.erase(reinterpret_cast<std::uintptr_t>(handle)) != 0);
  });
}

CUresult cuLogsCurrent(CUlogIterator* iterator, unsigned flags) {
  return log_api([&](State& log) {
    require(flags == 0);
    out(iterator) = log.end;
  });
}

CUresult cuLogsDumpToMemory(CUlogIterator* iterator, char* buffer, std::size_t* size,
                            unsigned flags) {
  return log_api([&](State& log) {
    require(buffer != nullptr && size != nullptr && *size != 0 && flags == 0);
    const std::size_t room = std::exchange(*size, 0) - 1;
    const std::string lines = dump(log, iterator, room);
    require(lines.size() <= room);
    std::memcpy(buffer, lines.c_str(), lines.size() + 1);
    *size = lines.size();
    if (iterator != nullptr) *iterator = log.end;
  });
}

CUresult cuLogsDumpToFile(CUlogIterator* iterator, const char* path, unsigned flags) {
  return log_api([&](State& log) {
    require(path != nullptr && flags == 0);
    const std::string lines = dump(log, iterator, std::string::npos);
    std::FILE* file = std::fopen(path, "we");
    require(file != nullptr);
    const bool written = std::fputs(lines.c_str(), file) >= 0;
    require(std::fclose(file) == 0 && written);
    if (iterator != nullptr) *iterator = log.end;
  });
}

CUresult cuCoredumpGetAttribute(CUcoredumpSettings which, void* value, std::size_t* size) {
  return api([&](Call& call) {
    return state().core_dumps.get(call.live_context()->id, which, value, size);
  });
}

CUresult cuCoredumpGetAttributeGlobal(CUcoredumpSettings which, void* value, std::size_t* size) {
  const std::lock_guard lock(driver().mutex);
  return state().core_dumps.get(CoreDumpSettings::kGlobal, which, value, size);
}

CUresult cuCoredumpSetAttribute(CUcoredumpSettings which, void* value, std::size_t* size) {
  return api([&](Call& call) {
    return set_core_dump("cuCoredumpSetAttribute", call.live_context()->id, which, value, size);
  });
}

CUresult cuCoredumpSetAttributeGlobal(CUcoredumpSettings which, void* value, std::size_t* size) {
  const std::lock_guard lock(driver().mutex);
  return set_core_dump("cuCoredumpSetAttributeGlobal", CoreDumpSettings::kGlobal, which, value,
                       size);
}
