// The driver's objects. One mutex guards them all; it is never held while waiting, while copying
// a program's data, or while a stream's work runs.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <unordered_map>
#include <vector>

#include "proto/api/driver/driver_api.hpp"
#include "server/simulator/device/limits.hpp"
#include "server/simulator/device/memory.hpp"
#include "server/simulator/device/ptx/program.hpp"

namespace rgpu::cpu {

struct Stream;
struct CapturePlace;  // in graphs/sequence.hpp

struct SharedEvent;

// What malloc hands out to kernels.
struct Heap {
  std::uint64_t context_id = 0;  // stale once it differs from the context's
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  std::map<std::uint64_t, std::uint64_t> ends;  // of the pieces in use, by their starts
};

// A place in a stream, which is reached once that many of its tasks have finished.
struct Marker {
  std::shared_ptr<Stream> stream;
  std::uint64_t position = 0;
};
using Markers = std::vector<Marker>;

struct Context {
  // A green context has streams of its own, and the memory, modules and events of this one.
  const Context& home() const { return primary ? *primary : *this; }

  std::shared_ptr<Context> primary;  // set in a green context only
  CUdevice device = 0;
  bool is_primary = false;
  unsigned flags = 0;
  unsigned retains = 0;
  unsigned attachments = 0;
  unsigned processors = kProcessors;
  std::set<std::uint64_t> peers;  // the ids of the contexts whose memory it may use

  // 0 while destroyed or inactive. A primary context gets a new one each time it is activated.
  std::uint64_t id = 0;
  // The first fault. Running kernels read it without the lock.
  std::atomic<CUresult> error = CUDA_SUCCESS;

  std::map<CUlimit, std::size_t> limits;
  CUfunc_cache cache_config = CU_FUNC_CACHE_PREFER_NONE;
  Heap heap;

  std::shared_ptr<Stream> legacy_stream;
  std::set<std::shared_ptr<Stream>> busy_streams;
  Markers awaited;                // by all later work
  std::mutex host_function_turn;  // taken without the driver's mutex
};

inline const std::shared_ptr<Context>& home_of(const std::shared_ptr<Context>& context) {
  return context->primary ? context->primary : context;
}

struct Task {
  std::function<void()> work;  // may be empty
  Markers after = {};
  bool runs_after_fault = false;
  std::shared_ptr<const void> held = nullptr;  // let go under the mutex, once the task is over
};

struct Stream {
  std::shared_ptr<Context> context;
  std::uint64_t context_id = 0;
  std::uint64_t id = 0;
  unsigned flags = 0;
  int priority = 0;
  std::map<CUstreamAttrID, CUstreamAttrValue> attributes;
  std::shared_ptr<CapturePlace> capture;  // null unless it is capturing

  std::deque<Task> tasks;
  std::uint64_t submitted = 0;
  std::uint64_t finished = 0;
  bool has_thread = false;
  std::condition_variable work_arrived;
  std::condition_variable task_finished;
};

struct Event {
  std::shared_ptr<Context> context;
  unsigned flags = 0;
  Marker marker;  // without a stream until it is recorded
  // Written by the stream's thread before `marker` is reached.
  std::shared_ptr<std::chrono::steady_clock::time_point> time;
  std::shared_ptr<SharedEvent> shared;  // once other processes can record it and wait for it
  std::shared_ptr<const CapturePlace> capture;  // if it was last recorded in a capture
};

struct Module;

using KernelSettings = std::map<CUfunction_attribute, int>;

// What cuLaunchGrid uses.
struct LegacyLaunch {
  ptx::Dim3 block{1, 1, 1};
  unsigned shared_bytes = 0;
  std::vector<std::byte> parameters;
  std::size_t parameter_bytes = 0;
};

struct Kernel {
  std::shared_ptr<Context> context;
  Module* module = nullptr;
  const ptx::Function* function = nullptr;
  KernelSettings settings = {};
  std::shared_ptr<const KernelSettings> inherited = {};  // from a library's kernel
  LegacyLaunch legacy = {};
};

struct Module {
  std::shared_ptr<Context> context;
  std::shared_ptr<const ptx::Program> program;
  std::vector<CUdeviceptr> variables;
  std::map<std::string, CUfunction, std::less<>> kernels;
  bool belongs_to_library = false;
};

// A handle is its object's address, and is never followed until it has been found here.
template <class Handle, class Object, CUresult kStale = CUDA_ERROR_INVALID_HANDLE>
class Handles {
 public:
  Handle add(std::shared_ptr<Object> object) {
    const auto handle = reinterpret_cast<Handle>(object.get());
    objects_.emplace(handle, std::move(object));
    return handle;
  }

  std::shared_ptr<Object> at(Handle handle) const {
    const auto found = objects_.find(handle);
    require(found != objects_.end(), kStale);
    return found->second;
  }

  bool contains(Handle handle) const { return objects_.contains(handle); }
  bool has(Handle handle) const { return objects_.contains(handle); }
  void remove(Handle handle) { objects_.erase(handle); }

  void remove_all_of(const Context& context) {
    std::erase_if(objects_,
                  [&](const auto& entry) { return entry.second->context.get() == &context; });
  }

 private:
  std::unordered_map<Handle, std::shared_ptr<Object>> objects_;
};

struct Driver {
  std::mutex mutex;
  std::uint64_t last_id = 0;

  std::vector<std::shared_ptr<Context>> primary_contexts;  // one for each device
  Memory memory;
  Handles<CUcontext, Context, CUDA_ERROR_INVALID_CONTEXT> contexts;
  Handles<CUstream, Stream> streams;
  Handles<CUevent, Event> events;
  Handles<CUmodule, Module> modules;
  Handles<CUfunction, Kernel> kernels;
};

// Never destroyed: stream threads and exit handlers may still use it when the process ends.
Driver& driver();

}  // namespace rgpu::cpu
