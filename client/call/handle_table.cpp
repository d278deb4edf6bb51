#include "client/call/handle_table.hpp"

#include <new>

namespace rgpu::client {

Object& HandleTable::add(std::unique_ptr<Object> object) {
  if (free_.empty()) {
    if (slots_.size() == kWorkersName >> kAlignmentBits) throw std::bad_alloc();
    slots_.emplace_back();
    free_.push_back(slots_.size() - 1);
  }
  const std::uint32_t index = free_.back();
  free_.pop_back();
  generation_ = generation_ % 0x7fffffff + 1;
  object->name = Name{generation_} << 32 | Name{index} << kAlignmentBits;
  return *(slots_[index] = std::move(object));
}

Object& HandleTable::adopt(Name name, std::unique_ptr<Object> object) {
  if ((name & kWorkersName) == 0 || adopted_.contains(name)) {
    throw ProtocolError("the worker gave an object a name that is reserved or taken");
  }
  object->name = name;
  return *(adopted_[name] = std::move(object));
}

void HandleTable::set_owner(Object& object, Name owner) {
  owners_.remove(object.owner, object.name);
  owners_.add(object.owner = owner, object.name);
}

Object* HandleTable::search_adopted(Name name) const {
  const auto found = adopted_.find(name);
  if (found == adopted_.end()) return nullptr;
  return recent_[generation_of(name) % recent_.size()] = found->second.get();
}

std::unique_ptr<Object> HandleTable::take(Name name) {
  if ((name & kWorkersName) != 0) {
    recent_[generation_of(name) % recent_.size()] = nullptr;
    return std::move(adopted_.extract(name).mapped());
  }
  free_.push_back(index_of(name));
  return std::move(slots_[index_of(name)]);
}

void HandleTable::erase(Name name) {
  if (find(name) == nullptr) return;
  const std::unique_ptr<Object> object = take(name);
  owners_.remove(object->owner, name);
  for (const Name part : owners_.take_parts(name)) erase(part);
  if (object->kind == Kind::kContext) erase_contents(name);
  if (ending_) ending_(*object);
}

void HandleTable::erase_contents(Name context) {
  std::vector<Name> contents;
  for (const auto& object : slots_) {
    if (object && object->context == context) contents.push_back(object->name);
  }
  for (const auto& [name, object] : adopted_) {
    if (object->context == context) contents.push_back(name);
  }
  for (const Name name : contents) erase(name);
}

}  // namespace rgpu::client
