#include "server/worker/dispatch/handles.hpp"

#include <unistd.h>

#include <vector>

namespace rgpu::worker {

const Handles::Entry& Handles::add(Name name, Kind kind, void* handle, Name context, Name owner) {
  Entry entry{kind, handle, facts_of(kind).in_context ? context : 0, 0};
  if (const auto found = entries_.find(owner); found != entries_.end()) {
    entry.owner = owner;
    if (facts_of(kind).in_context && found->second.context != 0) {
      entry.context = found->second.context;
    }
  }
  // Only a primary context is bound again.
  const auto [place, fresh] = entries_.try_emplace(name, entry);
  if (name < kFirstHandle ||
      (!fresh && (kind != Kind::kContext || place->second.kind != Kind::kContext))) {
    throw ProtocolError("a new object's handle is reserved or taken");
  }
  owners_.add(entry.owner, name);
  // A function that is asked for twice keeps its first name.
  Name& known = names_[{kind, handle}];
  if (kind != Kind::kFunction || known == 0) known = name;
  return place->second = entry;
}

void Handles::bind(Name name, Kind kind, void* handle, Name context, Name owner) {
  const std::lock_guard lock(mutex_);
  add(name, kind, handle, context, owner);
}

// The process id keeps a forked client from taking its parent's names for its own worker's.
Name Handles::name(Kind kind, void* handle, Name context, Name owner,
                   const std::function<void(const Naming&)>& announce) {
  if (handle == nullptr) return 0;
  const std::lock_guard one_namer(naming_);
  if (const Name known = known_name(kind, handle)) return known;
  const Name name = (named_++ % 0x7fffffff + 1) << 32 | kWorkersName | Name(getpid()) << 4;
  std::unique_lock lock(mutex_);
  const Entry entry = add(name, kind, handle, context, owner);
  lock.unlock();
  announce({name, entry.context, entry.owner, static_cast<std::uint64_t>(kind)});
  return name;
}

void* Handles::find(Name name, Kind kind) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(name);
  return found != entries_.end() && found->second.kind == kind ? found->second.handle : nullptr;
}

Name Handles::known_name(Kind kind, const void* handle) const {
  const std::lock_guard lock(mutex_);
  const auto found = names_.find({kind, handle});
  return found != names_.end() ? found->second : 0;
}

Name Handles::owner_of(Name name) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(name);
  return found != entries_.end() ? found->second.owner : 0;
}

void Handles::set_owner(Name name, Name owner) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(name);
  if (found == entries_.end()) return;
  owners_.remove(found->second.owner, name);
  owners_.add(found->second.owner = owner, name);
}

void Handles::erase(Name name) {
  const std::lock_guard lock(mutex_);
  remove(name);
}

void Handles::erase_contents(Name context) {
  const std::lock_guard lock(mutex_);
  remove_contents(context);
}

// Another lane may already have been given the same handle for a new object.
void Handles::remove(Name name) {
  const auto ended = entries_.extract(name);
  if (ended.empty()) return;
  const Entry& entry = ended.mapped();
  const auto known = names_.find({entry.kind, entry.handle});
  if (known != names_.end() && known->second == name) names_.erase(known);
  owners_.remove(entry.owner, name);
  for (const Name part : owners_.take_parts(name)) remove(part);
  if (entry.kind == Kind::kContext) remove_contents(name);
}

void Handles::remove_contents(Name context) {
  std::vector<Name> contents;
  for (const auto& [name, entry] : entries_) {
    if (entry.context == context) contents.push_back(name);
  }
  for (const Name name : contents) remove(name);
}

}  // namespace rgpu::worker
