// The processes on a device: those of this lease, under the pids that they have on this machine.

#include "proto/base/system_file.hpp"
#include "proto/base/text.hpp"
#include "shim/nvml/forward.hpp"

namespace rgpu::nvml {
namespace {

using monitor::ProcessKind;

// Gives the first `size` bytes of each Item, or only their count if they do not fit.
template <class Item>
void give_list(Reader items, std::size_t size, unsigned& count, void* list) {
  const auto found = static_cast<unsigned>(items.rest().size() / sizeof(Item));
  const unsigned capacity = std::exchange(count, found);
  require(found <= capacity, kInsufficientSize);
  require(found == 0 || list != nullptr);
  for (unsigned i = 0; i < found; ++i) {
    std::memcpy(static_cast<std::byte*>(list) + i * size, items.take(sizeof(Item)).data(), size);
  }
}

template <class Detail>
Reader ask_about(Session& session, monitor::Question number, const void* device, Detail detail) {
  Buffer question;
  question.put(number);
  question.put(session.index_of(device));
  question.put(detail);
  return session.ask(question);
}

Result list_processes(ProcessKind kind, std::size_t size, void* device, unsigned* count,
                      void* list) {
  return enter([&](Session& session) {
    require(count != nullptr);
    give_list<Process>(ask_about(session, monitor::kProcesses, device, kind), size, *count, list);
  });
}

}  // namespace

#define RGPU_PROCESS_LIST(name, kind, size)                 \
  int name(void* device, unsigned* count, void* list) {     \
    return list_processes(kind, size, device, count, list); \
  }
#define RGPU_PROCESS_LISTS(name, kind)                           \
  RGPU_PROCESS_LIST(name, kind, offsetof(Process, gpu_instance)) \
  RGPU_PROCESS_LIST(name##_v2, kind, sizeof(Process))            \
  RGPU_PROCESS_LIST(name##_v3, kind, sizeof(Process))

extern "C" {

RGPU_PROCESS_LISTS(nvmlDeviceGetComputeRunningProcesses, ProcessKind::kCompute)
RGPU_PROCESS_LISTS(nvmlDeviceGetGraphicsRunningProcesses, ProcessKind::kGraphics)
RGPU_PROCESS_LISTS(nvmlDeviceGetMPSComputeRunningProcesses, ProcessKind::kMps)

int nvmlDeviceGetProcessUtilization(void* device, ProcessSample* list, unsigned* count,
                                    std::uint64_t since) {
  return enter([&](Session& session) {
    require(count != nullptr);
    const Reader samples = ask_about(session, monitor::kProcessSamples, device, since);
    require(!samples.done(), kNotFound);
    if (list == nullptr) *count = 0;
    give_list<ProcessSample>(samples, sizeof *list, *count, list);
  });
}

// The manual: the name is cropped to the buffer.
int nvmlSystemGetProcessName(unsigned pid, char* name, unsigned capacity) {
  return enter([&](Session&) {
    require(name != nullptr && capacity != 0);
    const std::string command = first_line(text("/proc/", pid, "/cmdline"));
    require(!command.empty(), kNotFound);
    give_text(command.substr(0, capacity - 1), name, capacity);
  });
}
}

}  // namespace rgpu::nvml
