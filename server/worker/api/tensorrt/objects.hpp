// The library's objects by the ids that the client knows, the program's objects as the library
// sees them, and the memory that the library points at.
#pragma once

#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "proto/api/tensorrt/facade.hpp"
#include "proto/api/tensorrt/interface.hpp"
#include "server/worker/api/tensorrt/scratch.hpp"
#include "server/worker/dispatch/handles.hpp"

namespace rgpu::worker {

struct Blob {
  HandleId id = 0;
  Buffer owned{};
  std::span<std::byte> bytes{};  // those of `owned`, or the library's own
  bool has_owner = false;
};

struct TensorRtObject {
  static constexpr Kind kKind = Kind::kTensorRtObject;

  HandleId id = 0;  // for one of the program's, its address there
  void* address = nullptr;
  const trt::Class* type = nullptr;
  HandleId owner = 0;   // it ends with this one
  HandleId parent = 0;  // it was created from this one
  std::optional<trt::Facade> facade{};

  // Under the lock of TensorRtObjects.
  std::vector<std::shared_ptr<TensorRtObject>> children{};
  std::unordered_map<HandleId, std::shared_ptr<Blob>> blobs{};
  std::unordered_set<std::string> kept{};
  std::vector<std::shared_ptr<const void>> belongings{};
};

// Its functions throw trt::Refusal for an unknown id.
class TensorRtObjects {
 public:
  using Object = std::shared_ptr<TensorRtObject>;

  TensorRtObjects(Handles& handles, const trt::Interface& interface)
      : handles_(handles), interface_(interface), vtables_(interface.table()) {}

  // 0 is the library itself.
  Object find(HandleId id) const;
  Object identify(void* address, const trt::Class& declared, HandleId owner, HandleId parent);

  // Forgets the object and its children. Their memory lasts as long as the caller holds it.
  void detach(const Object& object);

  Object programs(HandleId address, const trt::Class& type);
  Object programs_at(void* facade) const;  // null if it is not the program's

  // The object that things made by this one end with, or 0.
  HandleId home_of(const TensorRtObject& object) const;

  const void* keep(TensorRtObject& object, Bytes bytes);
  void keep(TensorRtObject& object, std::shared_ptr<const void> belonging);

  // With an id of 0, the blob gets one of the worker's. An owner of 0 leaves it to be taken.
  std::shared_ptr<Blob> add_blob(Blob blob, HandleId owner);
  std::shared_ptr<Blob> find_blob(HandleId id) const;
  std::shared_ptr<Blob> take_blob(HandleId id);

  // An owned blob of the object with these bytes, or else a new one that points at them.
  HandleId blob_for(Bytes bytes, HandleId owner);

  // Pointers that mean nothing in the worker's memory, or only to the library.
  void note_foreign(const void* pointer);
  bool is_foreign(const void* pointer) const;

 private:
  struct KnownBlob {
    std::shared_ptr<Blob> blob;
    TensorRtObject* owner;
  };

  Object look_up(HandleId id) const { return handles_.state_of<TensorRtObject>(id); }
  void forget_blobs(const TensorRtObject& object);

  Handles& handles_;
  const trt::Interface& interface_;
  trt::Vtables vtables_;
  mutable std::recursive_mutex mutex_;
  HandleId last_blob_ = 0;
  const Object library_ = std::make_shared<TensorRtObject>();
  std::map<std::pair<HandleId, const trt::Class*>, Object> programs_;
  std::unordered_map<void*, Object> facades_;
  std::unordered_map<HandleId, KnownBlob> blobs_;
  std::map<std::pair<const void*, std::size_t>, HandleId> blob_places_;
  std::unordered_set<const void*> foreign_;
};

}  // namespace rgpu::worker
