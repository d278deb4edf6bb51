// All that the shim holds between cuInit and the end of the process, under the connection's lock.
#pragma once

#include "client/address_space.hpp"
#include "client/client.hpp"
#include "client/memo.hpp"
#include "client/ranges.hpp"
#include "shim/driver/objects.hpp"

namespace rgpu::shim {

struct Device {
  std::vector<rgpuAttribute> attributes;
  Name primary = 0;
};

struct Session {
  Session(const client::Lease& lease, client::Counters* counters, std::uint32_t last_generation)
      : client(lease, counters), handles(last_generation) {}

  template <class T>
  T* find(Name name) const {
    return static_cast<T*>(handles.find(name, T::kKind));
  }
  template <class T>
  T* find(const void* handle) const {
    return find<T>(name_of(handle));
  }

  Device* device(CUdevice ordinal) {
    return static_cast<std::size_t>(ordinal) < devices.size() ? &devices[ordinal] : nullptr;
  }

  client::Object& create(Kind kind);

  // Forgets an object that the server has destroyed, and all that went with it.
  void end(Name name);
  void end_contents(Name name);

  client::Client client;
  client::HandleTable handles;
  client::AddressSpace addresses;
  client::Ranges ranges;
  client::Memo memo;
  std::vector<Device> devices;
  std::mutex primary_contexts;  // held across a retain or release; taken without the lock

  bool always_wait = false;  // RGPU_SYNC
  bool faulted = false;      // a kernel has failed, so only the driver knows what a call returns
};

// A program thread's own state. Only that thread uses it, apart from the lane.
struct Thread {
  Session* session = nullptr;
  client::Lane lane;
  std::vector<Name> contexts;                                              // the last is current
  std::unordered_map<Name, std::shared_ptr<Timeline>> per_thread_streams;  // by context
  Buffer parameters;
};

}  // namespace rgpu::shim
