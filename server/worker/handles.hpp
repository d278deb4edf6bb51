// Maps the client's names to the driver's handles. No value from the wire reaches the driver as a
// handle, so a stale or invented name is only an error.
#pragma once

#include <memory_resource>
#include <mutex>
#include <unordered_map>

#include "proto/handle_kind.hpp"

namespace rgpu::worker {

class Handles {
 public:
  // The object ends with `owner`, if that is a module, and otherwise with `context`.
  void bind(Name name, Kind kind, void* handle, Name context, Name owner);

  // Null if there is no such object.
  void* find(Name name, Kind kind) const;
  Name name_of_context(CUcontext context) const;

  void erase(Name name);
  void erase_owned_by(Name name);

 private:
  struct Entry {
    Kind kind;
    void* handle;
    Name context;
    Name owner;
  };

  void erase_owned_locked(Name name);

  mutable std::mutex mutex_;
  std::pmr::unsynchronized_pool_resource pool_;
  std::pmr::unordered_map<Name, Entry> entries_{&pool_};
  std::unordered_map<const void*, Name> contexts_;
};

}  // namespace rgpu::worker
