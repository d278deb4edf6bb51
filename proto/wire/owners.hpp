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
  void add(Name owner, Name part) {
    if (owner != 0) parts_[owner].insert(part);
  }

  void remove(Name owner, Name part) {
    if (owner == 0) return;
    if (const auto found = parts_.find(owner); found != parts_.end()) found->second.erase(part);
  }

  std::unordered_set<Name> take_parts(Name owner) {
    auto entry = parts_.extract(owner);
    return entry.empty() ? std::unordered_set<Name>() : std::move(entry.mapped());
  }

 private:
  std::unordered_map<Name, std::unordered_set<Name>> parts_;
};

}  // namespace rgpu
