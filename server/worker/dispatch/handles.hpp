// Maps names to the driver's handles. No value from the wire reaches the driver as a handle, so a
// stale or invented name is only an error.
#pragma once

#include <functional>
#include <memory_resource>
#include <mutex>
#include <unordered_map>

#include "proto/wire/owners.hpp"
#include "proto/wire/wire.hpp"

namespace rgpu::worker {

class Handles {
 public:
  // Gives a new object the client's name for it. It ends with `owner`, unless that is 0. If its
  // kind lives in a context, that is the owner's, or else `context`.
  void bind(Name name, Kind kind, void* handle, Name context, Name owner);

  // The name that the object has, or else a new one, which `announce` must tell the client before
  // any other lane can use it. Null stays null.
  Name name(Kind kind, void* handle, Name context, Name owner,
            const std::function<void(const Naming&)>& announce);

  // Null if there is no such object.
  void* find(Name name, Kind kind) const;

  // Each is 0 if there is none.
  Name known_name(Kind kind, const void* handle) const;
  Name owner_of(Name name) const;

  void set_owner(Name name, Name owner);

  // Erases the object and those that end with it. A stale name is ignored.
  void erase(Name name);
  void erase_contents(Name context);

 private:
  struct Entry {
    Kind kind;
    void* handle;
    Name context;
    Name owner;
  };
  using Identity = std::pair<Kind, const void*>;
  struct Hash {
    std::size_t operator()(const Identity& identity) const { return name_of(identity.second); }
  };

  // These need mutex_.
  const Entry& add(Name name, Kind kind, void* handle, Name context, Name owner);
  void remove(Name name);
  void remove_contents(Name context);

  std::mutex naming_;  // taken before mutex_, and held while a name is announced
  std::uint64_t named_ = 0;

  mutable std::mutex mutex_;
  std::pmr::unsynchronized_pool_resource pool_;
  std::pmr::unordered_map<Name, Entry> entries_{&pool_};
  std::pmr::unordered_map<Identity, Name, Hash> names_{&pool_};
  Owners owners_;
};

}  // namespace rgpu::worker
