// Maps handle ids to the handles of the driver, the libraries and TensorRT. No value from the wire
// reaches any of them as a handle, so a stale or invented id is only an error.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <memory_resource>
#include <mutex>
#include <unordered_map>

#include "proto/wire/owners.hpp"
#include "proto/wire/wire.hpp"

namespace rgpu::worker {

class Handles {
 public:
  // Gives a new object the client's id for it. It ends with `owner`, unless that is 0. If its
  // kind lives in a context, that is the owner's, or else `context`. `state` is what else an
  // API keeps of the object, and has one type for each kind.
  void bind(HandleId id, Kind kind, void* handle, HandleId context, HandleId owner,
            std::shared_ptr<void> state = {});

  // For an object that the client has given none.
  HandleId new_id();

  // The id that the object has, or else a new one, which `announce` must tell the client before
  // any other lane can use it. Null stays null.
  HandleId identify(Kind kind, void* handle, HandleId context, HandleId owner,
                    const std::function<void(const Naming&)>& announce);

  // Null if there is no such object.
  void* find(HandleId id, Kind kind) const;
  template <class State>
  std::shared_ptr<State> state_of(HandleId id) const {
    return std::static_pointer_cast<State>(find_state(id, State::kKind));
  }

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
    std::shared_ptr<void> state{};
  };
  using Identity = std::pair<Kind, const void*>;
  struct Hash {
    std::size_t operator()(const Identity& identity) const { return id_of(identity.second); }
  };

  std::shared_ptr<void> find_state(HandleId id, Kind kind) const;

  // These need mutex_.
  Entry& add(HandleId id, Kind kind, void* handle, HandleId context, HandleId owner);
  void remove(HandleId id);
  void remove_contents(HandleId context);

  std::mutex naming_;  // taken before mutex_, and held while an id is announced
  std::atomic<std::uint64_t> own_ids_ = 0;

  mutable std::mutex mutex_;
  std::pmr::unsynchronized_pool_resource pool_;
  std::pmr::unordered_map<HandleId, Entry> entries_{&pool_};
  std::pmr::unordered_map<Identity, HandleId, Hash> ids_{&pool_};
  Owners owners_;
};

}  // namespace rgpu::worker
