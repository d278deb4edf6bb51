// The libraries' handles and descriptors, by the names that the client has given them.
#pragma once

#include <list>
#include <map>
#include <mutex>
#include <unordered_map>

#include "proto/handle_kind.hpp"
#include "proto/libraries/values.hpp"

namespace rgpu::worker::libraries {

struct Object {
  std::uint8_t type = 0;
  std::uint64_t word = 0;  // the library's own handle
  lib::Facts facts{};
  std::uint64_t stream = 0;

  // Host memory that the library keeps pointers into. Work in one stream may share scratch memory,
  // but may be in flight or in a graph, so a block that has become too small stays.
  std::vector<std::uint64_t> operands;
  std::map<std::uint64_t, std::list<Buffer>> scratch;
};

struct Objects {
  std::mutex mutex;  // never held while a library runs
  std::unordered_map<Name, Object> by_name;

  Object* find(Name name) {
    const auto found = by_name.find(name);
    return found != by_name.end() ? &found->second : nullptr;
  }

  // 0 if there is none.
  Name name_of(std::uint64_t word) const {
    for (const auto& [name, object] : by_name) {
      if (object.word == word) return name;
    }
    return 0;
  }
};

}  // namespace rgpu::worker::libraries
