// Maps handle ids to the driver's handles. No value from the wire reaches the driver as a handle,
// so a stale or invented id is only an error.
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
  // Gives a new object the client's id for it. It ends with `owner`, unless that is 0. If its
  // kind lives in a context, that is the owner's, or else `context`.
  void bind(HandleId id, Kind kind, void* handle, HandleId context, HandleId owner);

  // The id that the object has, or else a new one, which `announce` must tell the client before
  // any other lane can use it. Null stays null.
  HandleId identify(Kind kind, void* handle, HandleId context, HandleId owner,
                    const std::function<void(const Naming&)>& announce);

  // Null if there is no such object.
  void* find(HandleId id, Kind kind) const;

  // Each is 0 if there is none.
  HandleId known_id(Kind kind, const void* handle) const;
  HandleId owner_of(HandleId id) const;

  void set_owner(HandleId id, HandleId owner);

  // Erases the object and those that end with it. A stale id is ignored.
  void erase(HandleId id);
  void erase_contents(HandleId context);

 private:
  struct Entry {
    Kind kind;
    void* handle;
    HandleId context;
    HandleId owner;
  };
  using Identity = std::pair<Kind, const void*>;
  struct Hash {
    std::size_t operator()(const Identity& identity) const { return id_of(identity.second); }
  };

  // These need mutex_.
  const Entry& add(HandleId id, Kind kind, void* handle, HandleId context, HandleId owner);
  void remove(HandleId id);
  void remove_contents(HandleId context);

  std::mutex naming_;  // taken before mutex_, and held while an id is announced
  std::uint64_t named_ = 0;

  mutable std::mutex mutex_;
  std::pmr::unsynchronized_pool_resource pool_;
  std::pmr::unordered_map<HandleId, Entry> entries_{&pool_};
  std::pmr::unordered_map<Identity, HandleId, Hash> ids_{&pool_};
  Owners owners_;
};

}  // namespace rgpu::worker
