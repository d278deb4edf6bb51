// Handles that the client makes up, so that creating an object needs no round trip. A name is a
// generation above a slot's index. No two objects share a generation, so a stale name finds
// nothing. The worker names the objects that the driver makes by itself.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "proto/wire/owners.hpp"
#include "proto/wire/wire.hpp"

namespace rgpu::client {

struct Object {
  virtual ~Object() = default;

  Kind kind{};
  Name name = 0;
  Name context = 0;  // it ends with this context
  Name owner = 0;    // and with this object; changed only by HandleTable::set_owner
};

class HandleTable {
 public:
  // Sees each object that has left the table.
  using Ending = std::function<void(Object&)>;

  // A forked child continues its parent's generations, so the handles that it inherited are stale.
  explicit HandleTable(std::uint32_t last_generation = 0, Ending ending = {})
      : generation_(last_generation), ending_(std::move(ending)) {}

  static std::uint32_t generation_of(Name name) { return static_cast<std::uint32_t>(name >> 32); }
  std::uint32_t last_generation() const { return generation_; }

  Object& add(std::unique_ptr<Object> object);

  // Under a name of the worker's.
  Object& adopt(Name name, std::unique_ptr<Object> object);

  void set_owner(Object& object, Name owner);

  Object* find(Name name) const {
    if ((name & kWorkersName) != 0) return find_adopted(name);
    const std::uint32_t index = index_of(name);
    Object* object = index < slots_.size() ? slots_[index].get() : nullptr;
    return object != nullptr && object->name == name ? object : nullptr;
  }
  Object* find(Name name, Kind kind) const {
    Object* object = find(name);
    return object != nullptr && object->kind == kind ? object : nullptr;
  }

  // Erases the object and those that end with it. A stale name is ignored.
  void erase(Name name);
  void erase_contents(Name context);

 private:
  // Names look like aligned pointers, for programs that keep tags in the low bits.
  static constexpr unsigned kAlignmentBits = 4;
  static std::uint32_t index_of(Name name) {
    return static_cast<std::uint32_t>(name) >> kAlignmentBits;
  }

  Object* find_adopted(Name name) const {
    Object* recent = recent_[generation_of(name) % recent_.size()];
    return recent != nullptr && recent->name == name ? recent : search_adopted(name);
  }
  Object* search_adopted(Name name) const;
  std::unique_ptr<Object> take(Name name);

  std::vector<std::unique_ptr<Object>> slots_;
  std::vector<std::uint32_t> free_;
  std::unordered_map<Name, std::unique_ptr<Object>> adopted_;
  mutable std::array<Object*, 1024> recent_{};  // of those, as every launch looks several up
  Owners owners_;
  std::uint32_t generation_;
  Ending ending_;
};

}  // namespace rgpu::client
