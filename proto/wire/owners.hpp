// Which objects end with which, such as a module's functions or a graph's nodes. Both ends keep
// the same record.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "proto/wire/handle_kind.hpp"

namespace rgpu {

class Owners {
 public:
  // An owner of 0 is none.
  void add(HandleId owner, HandleId part) {
    if (owner != 0) parts_[owner].insert(part);
  }

  void remove(HandleId owner, HandleId part) {
    if (owner == 0) return;
    if (const auto found = parts_.find(owner); found != parts_.end()) found->second.erase(part);
  }

  std::unordered_set<HandleId> take_parts(HandleId owner) {
    auto entry = parts_.extract(owner);
    return entry.empty() ? std::unordered_set<HandleId>() : std::move(entry.mapped());
  }

 private:
  std::unordered_map<HandleId, std::unordered_set<HandleId>> parts_;
};

}  // namespace rgpu
