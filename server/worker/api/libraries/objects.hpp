// The libraries' handles and descriptors, by the ids that the client has given them.
#pragma once

#include <list>
#include <map>
#include <mutex>
#include <string>
#include <unordered_map>

#include "proto/api/libraries/values.hpp"
#include "proto/wire/handle_kind.hpp"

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

// Each state that a library has given to a descriptor in the caller's memory. The client has only
// its index, so it can change neither the bytes nor the pointer mode that goes with them.
class StructStates {
 public:
  struct State {
    std::uint8_t type;
    lib::Facts facts;
    std::string bytes;

    // NOLINTNEXTLINE(modernize-use-nullptr): the 0 that it sees is in the compiler's own comparison
    auto operator<=>(const State&) const = default;
  };

  std::uint64_t keep(State state) {
    const auto [place, is_new] = indices_.try_emplace(std::move(state), states_.size());
    if (is_new) states_.push_back(&place->first);
    return place->second;
  }

  const State* find(std::uint64_t index) const {
    return index < states_.size() ? states_[index] : nullptr;
  }

 private:
  std::map<State, std::uint64_t> indices_;
  std::vector<const State*> states_;
};

struct Objects {
  std::mutex mutex;  // never held while a library runs
  std::unordered_map<HandleId, Object> by_name;
  StructStates structs;

  Object* find(HandleId id) {
    const auto found = by_name.find(id);
    return found != by_name.end() ? &found->second : nullptr;
  }

  // 0 if there is none.
  HandleId id_of(std::uint64_t word) const {
    for (const auto& [id, object] : by_name) {
      if (object.word == word) return id;
    }
    return 0;
  }
};

}  // namespace rgpu::worker::libraries
