// What the worker keeps of the libraries' handles and descriptors.
#pragma once

#include <list>
#include <map>
#include <mutex>
#include <string>

#include "proto/api/libraries/values.hpp"
#include "proto/wire/handle_kind.hpp"

namespace rgpu::worker::libraries {

// Its place is in Handles.
struct Object {
  static constexpr Kind kKind = Kind::kLibraryObject;

  std::uint8_t type = 0;
  std::uint64_t word = 0;  // the library's own handle
  lib::Facts facts{};
  std::uint64_t stream = 0;

  // Host memory that the library keeps pointers into. Work in one stream may share scratch memory,
  // but may be in flight or in a graph, so a block that has become too small stays.
  std::vector<std::uint64_t> operands{};
  std::map<std::uint64_t, std::list<Buffer>> scratch{};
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
  std::mutex mutex;  // over each Object too; never held while a library runs
  StructStates structs;
};

}  // namespace rgpu::worker::libraries
