// What a session has learnt of the libraries' calls. Under the connection's lock.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "client/call/objects/libraries.hpp"
#include "proto/base/parts.hpp"

namespace rgpu::shim::libraries {

struct Known {
  KeyId key_id;
  std::optional<std::string> answer;  // once the server has accepted the call that this is
};

class State : public Part {
 public:
  // The same bytes give the same entry, until forget(). No id is ever given to other bytes.
  std::shared_ptr<Known> know(Bytes key);
  void forget(HandleId /*context*/) override { known_.clear(); }

  KeyId unique_id() { return ++last_id_; }
  void change(LibraryObject& object, Setting setting);

  // cuFFT's handles are ints.
  std::unordered_map<int, HandleId> numbered;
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
  KeyId last_id_ = 0;
  Buffer settings_;
};

}  // namespace rgpu::shim::libraries
