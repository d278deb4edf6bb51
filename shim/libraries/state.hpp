// What a session has learnt of the libraries' calls. Under the connection's lock.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <unordered_map>

#include "proto/parts.hpp"
#include "shim/libraries/object.hpp"

namespace rgpu::shim::libraries {

struct Known {
  Id id;
  std::optional<std::string> answer;  // once the server has accepted the call that this is
};

// One state of a descriptor that lives in the caller's memory. The caller may copy such a thing and
// never destroys it, so what it holds is only the index of one of these.
struct CallersStruct {
  std::uint8_t type;
  lib::Facts facts;
  std::string bytes;  // as the server's library has made them
};

class State : public Part {
 public:
  // The same bytes give the same entry, until forget(). No id is ever given to other bytes.
  std::shared_ptr<Known> know(Bytes key);
  void forget(Name /*context*/) override { known_.clear(); }

  Id unique_id() { return ++last_id_; }
  void change(Object& object, Setting setting);

  std::size_t keep(const CallersStruct& state);
  const CallersStruct* find_struct(std::size_t index) const {
    return index < structs_.size() ? &structs_[index] : nullptr;
  }

  // cuFFT's handles are ints.
  std::unordered_map<int, Name> numbered;
  int last_number = 0;

  // By library and major version: empty if the server has loaded it, and otherwise why not.
  std::map<std::pair<int, int>, std::string> refusals;

  Buffer key;

 private:
  static constexpr std::size_t kMaxKnown = 1 << 17;

  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  std::unordered_map<std::string, std::shared_ptr<Known>, Hash, std::equal_to<>> known_;
  Id last_id_ = 0;
  Buffer settings_;
  std::deque<CallersStruct> structs_;
  std::unordered_map<std::string, std::size_t, Hash, std::equal_to<>> struct_indices_;
};

}  // namespace rgpu::shim::libraries
