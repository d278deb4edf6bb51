// Handles that the client makes up, so that creating an object needs no round trip. A name is a
// generation above a slot's index. No two objects share a generation, so a stale name finds
// nothing.
#pragma once

#include <memory>
#include <vector>

#include "proto/handle_kind.hpp"
#include "proto/wire.hpp"

namespace rgpu::client {

struct Object {
  virtual ~Object() = default;

  Kind kind{};
  Name name = 0;
  Name context = 0;
  Name owner = 0;  // it ends with this object, and with its context
};

class HandleTable {
 public:
  // A forked child continues its parent's generations, so the handles that it inherited are stale.
  explicit HandleTable(std::uint32_t last_generation = 0) : generation_(last_generation) {}

  static std::uint32_t generation_of(Name name) { return static_cast<std::uint32_t>(name >> 32); }
  std::uint32_t last_generation() const { return generation_; }

  Object& add(std::unique_ptr<Object> object);

  Object* find(Name name, Kind kind) const {
    Object* object = at(name);
    return object != nullptr && object->kind == kind ? object : nullptr;
  }

  // Erases the object and those that end with it. A stale name is ignored.
  void erase(Name name);
  void erase_owned_by(Name name);

 private:
  // Names look like aligned pointers, for programs that keep tags in the low bits.
  static constexpr unsigned kAlignmentBits = 4;
  static std::uint32_t index_of(Name name) {
    return static_cast<std::uint32_t>(name) >> kAlignmentBits;
  }

  Object* at(Name name) const {
    const std::uint32_t index = index_of(name);
    Object* object = index < slots_.size() ? slots_[index].get() : nullptr;
    return object != nullptr && object->name == name ? object : nullptr;
  }
  void release(std::uint32_t index);

  std::vector<std::unique_ptr<Object>> slots_;
  std::vector<std::uint32_t> free_;
  std::uint32_t generation_;
};

}  // namespace rgpu::client
