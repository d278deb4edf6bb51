#include "client/call/handle_table.hpp"

#include <new>

namespace rgpu::client {

Object& HandleTable::add(std::unique_ptr<Object> object) {
  if (free_.empty()) {
    if (slots_.size() == kWorkersId >> kAlignmentBits) throw std::bad_alloc();
    slots_.emplace_back();
    free_.push_back(slots_.size() - 1);
  }
  const std::uint32_t index = free_.back();
  free_.pop_back();
  generation_ = generation_ % 0x7fffffff + 1;
  object->id = HandleId{generation_} << 32 | HandleId{index} << kAlignmentBits;
  return *(slots_[index] = std::move(object));
}

Object& HandleTable::adopt(HandleId id, std::unique_ptr<Object> object) {
  if ((id & kWorkersId) == 0 || adopted_.contains(id)) {
    throw ProtocolError("the worker gave an object an id that is reserved or taken");
  }
  object->id = id;
  return *(adopted_[id] = std::move(object));
}

void HandleTable::set_owner(Object& object, HandleId owner) {
  owners_.remove(object.owner, object.id);
  owners_.add(object.owner = owner, object.id);
}

Object* HandleTable::search_adopted(HandleId id) const {
  const auto found = adopted_.find(id);
  if (found == adopted_.end()) return nullptr;
  return recent_[generation_of(id) % recent_.size()] = found->second.get();
}

std::unique_ptr<Object> HandleTable::take(HandleId id) {
  if ((id & kWorkersId) != 0) {
    recent_[generation_of(id) % recent_.size()] = nullptr;
    return std::move(adopted_.extract(id).mapped());
  }
  free_.push_back(index_of(id));
  return std::move(slots_[index_of(id)]);
}

void HandleTable::erase(HandleId id) {
  if (find(id) == nullptr) return;
  const std::unique_ptr<Object> object = take(id);
  owners_.remove(object->owner, id);
  for (const HandleId part : owners_.take_parts(id)) erase(part);
  if (object->kind == Kind::kContext) erase_contents(id);
  object->end();
  if (ending_) ending_(*object);
}

void HandleTable::erase_contents(HandleId context) {
  std::vector<HandleId> contents;
  for (const auto& object : slots_) {
    if (object && object->context == context) contents.push_back(object->id);
  }
  for (const auto& [id, object] : adopted_) {
    if (object->context == context) contents.push_back(id);
  }
  for (const HandleId id : contents) erase(id);
}

}  // namespace rgpu::client
