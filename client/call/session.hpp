// All that the shim holds between cuInit and the end of the process, under the connection's lock.
#pragma once

#include "client/call/deferred_errors.hpp"
#include "client/call/holds.hpp"
#include "client/call/objects/streams.hpp"
#include "client/call/shortcuts.hpp"
#include "client/connection/client.hpp"
#include "client/memory/address_space.hpp"
#include "client/memory/ranges.hpp"
#include "proto/base/parts.hpp"

namespace rgpu::client {

struct Device {
  std::vector<rgpuAttribute> attributes;
  HandleId primary = 0;
  unsigned primary_flags = 0;  // as the driver last gave them
};

struct Thread;

// A stream in which a capture was begun.
struct Capture {
  const Timeline* origin = nullptr;
  HandleId context = 0;
  bool has_programs_graph = false;
  HandleId graph = 0;  // if the driver made it, and the program has been told of it
  std::uint64_t id = 0;
  const Thread* ends_in = nullptr;  // null if any thread may end it
  bool is_plain = true;  // it has one stream, and no call in it has needed the driver's judgement
};

struct Session {
  Session(const Lease& lease, std::uint32_t last_generation);

  template <class T>
  T* find(HandleId id) const RGPU_LOCKED {
    return handles.find<T>(id);
  }
  template <class T>
  T* find(const void* handle) const RGPU_LOCKED {
    return find<T>(id_of(handle));
  }

  Device* device(CUdevice ordinal) {
    return static_cast<std::size_t>(ordinal) < devices.size() ? &devices[ordinal] : nullptr;
  }

  bool are_kin(HandleId one, HandleId other) const RGPU_LOCKED {
    return one == other || home_of(handles, one) == home_of(handles, other);
  }

  Object& create(Kind kind) RGPU_LOCKED;

  // Forgets what went with a primary context, which itself keeps its handle.
  void end_contents(HandleId context) RGPU_LOCKED;

  Client client;
  HandleTable handles RGPU_GUARDED;
  AddressSpace addresses;
  Ranges ranges RGPU_GUARDED;
  DeferredErrors errors RGPU_GUARDED{handles};
  Shortcuts shortcuts{client.connection(), errors};
  // Accepted launches are in it too. All may change with a context's or a kernel's settings.
  Scope driver_answers RGPU_GUARDED;
  Scope kernel_settings RGPU_GUARDED;  // which reach a kernel's functions in all contexts
  Holds holds RGPU_GUARDED{client};
  Parts parts;
  std::vector<Device> devices;
  std::mutex primary_contexts;  // held across a retain or release; see Call::take_turn
  std::mutex mirroring;         // held while pinned memory gets its mirror
  std::vector<Capture> captures RGPU_GUARDED;

  // Changes whenever a command may have given the device something to do.
  std::uint64_t work RGPU_GUARDED = 1;
  // The serial of the last deferred command that, on a local GPU, would have waited for work.
  std::uint64_t skipped_wait RGPU_GUARDED = 0;
  // For how many more records of events the worker is to report completion.
  unsigned records_to_watch RGPU_GUARDED = 0;

  // Some code that has been loaded calls printf, or cannot be searched for it.
  bool may_print RGPU_GUARDED = false;
  bool has_spare_memory RGPU_GUARDED = false;
  HandleId spare_exec RGPU_GUARDED = 0;   // a graph that has been instantiated ahead
  HandleId plain_graph RGPU_GUARDED = 0;  // of the last capture that has ended without a wait
  // A call has failed since the captures began.
  bool capture_failed RGPU_GUARDED = false;
  // The program has asked for more of a block than its place.
  bool tells_blocks_apart RGPU_GUARDED = false;
  // With another process, which can see when its work is done.
  bool shares_memory RGPU_GUARDED = false;
  // A mirror's, on shared memory.
  bool has_shared_pages RGPU_GUARDED = false;
  // That the device uses, and whose bytes travel in frames.
  bool has_unshared_memory RGPU_GUARDED = false;

 private:
  bool hear(Lock& lock, FrameType type, Reader body) RGPU_LOCKED;
  void adopt(const Naming& naming) RGPU_LOCKED;
  void forget(const Object& ended) RGPU_LOCKED;
};

// A program thread's own state. Only that thread uses it, apart from the lane.
struct Thread {
  Session* session = nullptr;
  Lane lane;
  std::vector<HandleId> contexts;  // the last is current
  std::unordered_map<HandleId, std::shared_ptr<Timeline>> per_thread_streams;  // by context
  Buffer parameters;
  Buffer key;         // for Shortcuts
  Buffer remembered;  // a copy of its answer, which outlasts the release of the lock
  std::uint64_t changes_awaited = 0;
  std::vector<rgpuEventRecord> untimed;  // its records whose time is not known, the latest last
  rgpuEventRecord last_timed{};
  CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
};

}  // namespace rgpu::client
