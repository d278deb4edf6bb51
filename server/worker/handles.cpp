#include "server/worker/handles.hpp"

#include "proto/wire.hpp"

namespace rgpu::worker {

void Handles::bind(Name name, Kind kind, void* handle, Name context, Name owner) {
  const std::lock_guard lock(mutex_);
  Entry entry{kind, handle, kind == Kind::kContext ? 0 : context, 0};
  if (const auto module = entries_.find(owner);
      module != entries_.end() && module->second.kind == Kind::kModule) {
    entry.context = module->second.context;
    entry.owner = owner;
  }
  // Only a primary context is bound again.
  const auto [place, fresh] = entries_.try_emplace(name, entry);
  if (name < kFirstHandle ||
      (!fresh && (kind != Kind::kContext || place->second.kind != Kind::kContext))) {
    throw ProtocolError("a new object's handle is reserved or taken");
  }
  place->second = entry;
  if (kind == Kind::kContext) contexts_[handle] = name;
}

void* Handles::find(Name name, Kind kind) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(name);
  return found != entries_.end() && found->second.kind == kind ? found->second.handle : nullptr;
}

Name Handles::name_of_context(CUcontext context) const {
  const std::lock_guard lock(mutex_);
  const auto found = contexts_.find(context);
  return found != contexts_.end() ? found->second : 0;
}

void Handles::erase(Name name) {
  const std::lock_guard lock(mutex_);
  const auto ended = entries_.extract(name);
  if (ended.empty() || !owns_others(ended.mapped().kind)) return;
  std::erase_if(contexts_, [name](const auto& entry) { return entry.second == name; });
  erase_owned_locked(name);
}

void Handles::erase_owned_by(Name name) {
  const std::lock_guard lock(mutex_);
  erase_owned_locked(name);
}

void Handles::erase_owned_locked(Name name) {
  std::erase_if(entries_, [name](const auto& entry) {
    return entry.second.context == name || entry.second.owner == name;
  });
}

}  // namespace rgpu::worker
