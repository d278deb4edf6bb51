#include "server/worker/api/tensorrt/objects.hpp"

#include "proto/api/tensorrt/wire.hpp"

namespace rgpu::worker {

using Lock = std::lock_guard<std::recursive_mutex>;

TensorRtObjects::Object TensorRtObjects::find(HandleId id) const {
  Object object = id != 0 ? look_up(id) : library_;
  if (!object) throw trt::Refusal("it was given an object that is destroyed");
  return object;
}

// The library may have freed an object by itself, and made one of another class in its place.
TensorRtObjects::Object TensorRtObjects::identify(void* address, const trt::Class& declared,
                                                  HandleId owner, HandleId parent) {
  const trt::Class& type = interface_.class_of(address, declared);
  const Lock lock(mutex_);
  Object object = look_up(handles_.known_id(TensorRtObject::kKind, address));
  if (object && object->type->is_a(&type)) return object;
  const Object home =
      type.is_deletable || interface_.traits(type).is_lasting ? nullptr : look_up(owner);
  object = std::make_shared<TensorRtObject>(TensorRtObject{
      handles_.new_id() | trt::kServersId, address, &type, home ? owner : 0, parent});
  handles_.bind(object->id, TensorRtObject::kKind, address, 0, object->owner, object);
  if (home) home->children.push_back(object);
  return object;
}

void TensorRtObjects::detach(const Object& object) {
  const Lock lock(mutex_);
  handles_.erase(object->id);
  forget_blobs(*object);
}

void TensorRtObjects::forget_blobs(const TensorRtObject& object) {
  for (const auto& [id, blob] : object.blobs) {
    blobs_.erase(id);
    blob_places_.erase({blob->bytes.data(), blob->bytes.size()});
  }
  for (const Object& child : object.children) forget_blobs(*child);
}

TensorRtObjects::Object TensorRtObjects::programs(HandleId address, const trt::Class& type) {
  const Lock lock(mutex_);
  Object& object = programs_[{address, &type}];
  if (object) return object;
  object = std::make_shared<TensorRtObject>(TensorRtObject{address, nullptr, &type});
  object->address = object->facade.emplace(vtables_, type).address();
  facades_.emplace(object->address, object);
  return object;
}

TensorRtObjects::Object TensorRtObjects::programs_at(void* facade) const {
  const Lock lock(mutex_);
  const auto found = facades_.find(facade);
  return found != facades_.end() ? found->second : nullptr;
}

HandleId TensorRtObjects::home_of(const TensorRtObject& object) const {
  if (object.owner != 0) return object.owner;
  return object.facade || object.type == nullptr ? 0 : object.id;
}

const void* TensorRtObjects::keep(TensorRtObject& object, Bytes bytes) {
  const Lock lock(mutex_);
  return object.kept.emplace(as_text(bytes)).first->data();
}

void TensorRtObjects::keep(TensorRtObject& object, std::shared_ptr<const void> belonging) {
  const Lock lock(mutex_);
  object.belongings.push_back(std::move(belonging));
}

std::shared_ptr<Blob> TensorRtObjects::add_blob(Blob blob, HandleId owner) {
  const Lock lock(mutex_);
  if ((blob.id & trt::kServersId) != 0 || blobs_.contains(blob.id)) {
    throw ProtocolError("a blob has an id that is not free");
  }
  if (blob.id == 0) blob.id = ++last_blob_ | trt::kServersId;
  blob.has_owner = owner != 0;
  TensorRtObject* object = blob.has_owner ? find(owner).get() : nullptr;
  auto added = std::make_shared<Blob>(std::move(blob));
  blobs_.emplace(added->id, KnownBlob{added, object});
  if (object != nullptr) {
    object->blobs.emplace(added->id, added);
    blob_places_[{added->bytes.data(), added->bytes.size()}] = added->id;
  }
  return added;
}

std::shared_ptr<Blob> TensorRtObjects::find_blob(HandleId id) const {
  const Lock lock(mutex_);
  const auto found = blobs_.find(id);
  if (found == blobs_.end()) {
    throw trt::Refusal("the server could not keep the bytes that it needs. Check its free memory");
  }
  return found->second.blob;
}

std::shared_ptr<Blob> TensorRtObjects::take_blob(HandleId id) {
  const Lock lock(mutex_);
  std::shared_ptr<Blob> blob = find_blob(id);
  if (TensorRtObject* owner = blobs_.extract(id).mapped().owner) {
    owner->blobs.erase(id);
    blob_places_.erase({blob->bytes.data(), blob->bytes.size()});
  }
  return blob;
}

HandleId TensorRtObjects::blob_for(Bytes bytes, HandleId owner) {
  const Lock lock(mutex_);
  const auto found = blob_places_.find({bytes.data(), bytes.size()});
  if (found != blob_places_.end() && blobs_.at(found->second).owner->id == owner) {
    return found->second;
  }
  return add_blob({.bytes = {const_cast<std::byte*>(bytes.data()), bytes.size()}}, owner)->id;
}

void TensorRtObjects::note_foreign(const void* pointer) {
  const Lock lock(mutex_);
  foreign_.insert(pointer);
}

bool TensorRtObjects::is_foreign(const void* pointer) const {
  const Lock lock(mutex_);
  return foreign_.contains(pointer);
}

}  // namespace rgpu::worker
