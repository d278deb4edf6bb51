#include "server/worker/dispatch/handles.hpp"

#include <unistd.h>

#include <vector>

namespace rgpu::worker {

Handles::Entry& Handles::add(HandleId id, Kind kind, void* handle, HandleId context,
                             HandleId owner) {
  Entry entry{kind, handle, facts_of(kind).in_context ? context : 0, 0};
  if (const auto found = entries_.find(owner); found != entries_.end()) {
    entry.owner = owner;
    if (facts_of(kind).in_context && found->second.context != 0) {
      entry.context = found->second.context;
    }
  }
  // Only a primary context is bound again.
  const auto [place, fresh] = entries_.try_emplace(id, entry);
  if (id < kFirstHandle ||
      (!fresh && (kind != Kind::kContext || place->second.kind != Kind::kContext))) {
    throw ProtocolError("a new object's handle is reserved or taken");
  }
  owners_.add(entry.owner, id);
  // A function that is asked for twice keeps its first id.
  HandleId& known = ids_[{kind, handle}];
  if (kind != Kind::kFunction || known == 0) known = id;
  return place->second = entry;
}

void Handles::bind(HandleId id, Kind kind, void* handle, HandleId context, HandleId owner,
                   std::shared_ptr<void> state) {
  const std::lock_guard lock(mutex_);
  add(id, kind, handle, context, owner).state = std::move(state);
}

// The process id keeps a forked client from taking its parent's handle ids for its own worker's.
HandleId Handles::new_id() {
  return (own_ids_++ % 0x7fffffff + 1) << 32 | kWorkersId | HandleId(getpid()) << 4;
}

HandleId Handles::identify(Kind kind, void* handle, HandleId context, HandleId owner,
                           const std::function<void(const Naming&)>& announce) {
  if (handle == nullptr) return 0;
  const std::lock_guard one_namer(naming_);
  if (const HandleId known = known_id(kind, handle)) return known;
  const HandleId id = new_id();
  std::unique_lock lock(mutex_);
  const Entry entry = add(id, kind, handle, context, owner);
  lock.unlock();
  announce({id, entry.context, entry.owner, static_cast<std::uint64_t>(kind)});
  return id;
}

void* Handles::find(HandleId id, Kind kind) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(id);
  return found != entries_.end() && found->second.kind == kind ? found->second.handle : nullptr;
}

std::shared_ptr<void> Handles::find_state(HandleId id, Kind kind) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(id);
  return found != entries_.end() && found->second.kind == kind ? found->second.state : nullptr;
}

HandleId Handles::known_id(Kind kind, const void* handle) const {
  const std::lock_guard lock(mutex_);
  const auto found = ids_.find({kind, handle});
  return found != ids_.end() ? found->second : 0;
}

HandleId Handles::owner_of(HandleId id) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(id);
  return found != entries_.end() ? found->second.owner : 0;
}

void Handles::set_owner(HandleId id, HandleId owner) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(id);
  if (found == entries_.end()) return;
  owners_.remove(found->second.owner, id);
  owners_.add(found->second.owner = owner, id);
}

void Handles::erase(HandleId id) {
  const std::lock_guard lock(mutex_);
  remove(id);
}

void Handles::erase_contents(HandleId context) {
  const std::lock_guard lock(mutex_);
  remove_contents(context);
}

// Another lane may already have been given the same handle for a new object.
void Handles::remove(HandleId id) {
  const auto ended = entries_.extract(id);
  if (ended.empty()) return;
  const Entry& entry = ended.mapped();
  const auto known = ids_.find({entry.kind, entry.handle});
  if (known != ids_.end() && known->second == id) ids_.erase(known);
  owners_.remove(entry.owner, id);
  for (const HandleId part : owners_.take_parts(id)) remove(part);
  if (entry.kind == Kind::kContext) remove_contents(id);
}

void Handles::remove_contents(HandleId context) {
  std::vector<HandleId> contents;
  for (const auto& [id, entry] : entries_) {
    if (entry.context == context) contents.push_back(id);
  }
  for (const HandleId id : contents) remove(id);
}

}  // namespace rgpu::worker
