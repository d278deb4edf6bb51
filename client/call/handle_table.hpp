// Handles that the client makes up, so that creating an object needs no round trip. A handle id is
// a generation above a slot's index. No two objects share a generation, so a stale id finds
// nothing. The worker gives ids to the objects that the driver makes by itself.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "proto/wire/owners.hpp"
#include "proto/wire/wire.hpp"

namespace rgpu::client {

struct Object {
  virtual ~Object() = default;

  // It has left the table.
  virtual void end() {}

  Kind kind{};
  HandleId id = 0;
  HandleId context = 0;  // it ends with this context
  HandleId owner = 0;    // and with this object; changed only by HandleTable::set_owner
};

class HandleTable {
 public:
  // Sees each object that has left the table.
  using Ending = std::function<void(Object&)>;

  // A forked child continues its parent's generations, so the handles that it inherited are stale.
  explicit HandleTable(std::uint32_t last_generation = 0, Ending ending = {})
      : generation_(last_generation), ending_(std::move(ending)) {}

  static std::uint32_t generation_of(HandleId id) { return static_cast<std::uint32_t>(id >> 32); }
  std::uint32_t last_generation() const { return generation_; }

  Object& add(std::unique_ptr<Object> object);

  // Under an id of the worker's.
  Object& adopt(HandleId id, std::unique_ptr<Object> object);

  void set_owner(Object& object, HandleId owner);

  Object* find(HandleId id) const {
    if ((id & kWorkersId) != 0) return find_adopted(id);
    const std::uint32_t index = index_of(id);
    Object* object = index < slots_.size() ? slots_[index].get() : nullptr;
    return object != nullptr && object->id == id ? object : nullptr;
  }
  Object* find(HandleId id, Kind kind) const {
    Object* object = find(id);
    return object != nullptr && object->kind == kind ? object : nullptr;
  }

  template <class T>
  T* find(HandleId id) const {
    return static_cast<T*>(find(id, T::kKind));
  }

  // Erases the object and those that end with it. A stale id is ignored.
  void erase(HandleId id);
  void erase_contents(HandleId context);

 private:
  // Ids look like aligned pointers, for programs that keep tags in the low bits.
  static constexpr unsigned kAlignmentBits = 4;
  static std::uint32_t index_of(HandleId id) {
    return static_cast<std::uint32_t>(id) >> kAlignmentBits;
  }

  Object* find_adopted(HandleId id) const {
    Object* recent = recent_[generation_of(id) % recent_.size()];
    return recent != nullptr && recent->id == id ? recent : search_adopted(id);
  }
  Object* search_adopted(HandleId id) const;
  std::unique_ptr<Object> take(HandleId id);

  std::vector<std::unique_ptr<Object>> slots_;
  std::vector<std::uint32_t> free_;
  std::unordered_map<HandleId, std::unique_ptr<Object>> adopted_;
  mutable std::array<Object*, 1024> recent_{};  // of those, as every launch looks several up
  Owners owners_;
  std::uint32_t generation_;
  Ending ending_;
};

}  // namespace rgpu::client
