#include "client/handle_table.hpp"

#include <new>

namespace rgpu::client {

Object& HandleTable::add(std::unique_ptr<Object> object) {
  if (free_.empty()) {
    // Bit 31 is kept for names that a worker makes.
    if (slots_.size() == std::size_t{1} << (31 - kAlignmentBits)) throw std::bad_alloc();
    slots_.emplace_back();
    free_.push_back(slots_.size() - 1);
  }
  const std::uint32_t index = free_.back();
  free_.pop_back();
  generation_ = generation_ % 0x7fffffff + 1;
  object->name = Name{generation_} << 32 | Name{index} << kAlignmentBits;
  return *(slots_[index] = std::move(object));
}

void HandleTable::release(std::uint32_t index) {
  slots_[index].reset();
  free_.push_back(index);
}

void HandleTable::erase(Name name) {
  const Object* object = at(name);
  if (object == nullptr) return;
  if (owns_others(object->kind)) erase_owned_by(name);
  release(index_of(name));
}

void HandleTable::erase_owned_by(Name name) {
  for (std::uint32_t index = 0; index < slots_.size(); ++index) {
    const Object* object = slots_[index].get();
    if (object != nullptr && (object->owner == name || object->context == name)) release(index);
  }
}

}  // namespace rgpu::client
