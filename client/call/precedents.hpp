// What the server has said to earlier calls, by keys that the APIs make. It has one limit for all
// of them, and drops first what has gone unused for longest.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <unordered_map>

#include "proto/wire/codec.hpp"

namespace rgpu::client {

// Never 0, and never the same twice in a process.
using KeyId = std::uint64_t;
KeyId new_key_id();

// Keys that stop being true together.
class Scope {
 public:
  // No key from before finds anything any more, not even one whose answer is still on its way.
  void forget() { id_ = new_key_id(); }
  KeyId id() const { return id_; }

 private:
  KeyId id_ = new_key_id();
};

// All that decides what the server says to a call.
struct CallKey {
  CallKey(const Scope& in, Bytes of, std::uint64_t up_to = 0)
      : scope(in.id()), bytes(as_text(of)), amount(up_to) {}

  KeyId scope;
  std::string_view bytes;
  std::uint64_t amount;  // such as shared memory: what was accepted is accepted with less too
};

struct Precedent {
  KeyId id = new_key_id();
  std::optional<std::string> answer;  // once the server has accepted the call
  std::uint64_t amount = 0;
};

class Precedents {
 public:
  static constexpr std::size_t kMaxBytes = 32 << 20;

  // Makes one without an answer if there is none. It is valid until the next call of either.
  const Precedent& find(const CallKey& key) { return use(key); }
  void keep(const CallKey& key, Bytes answer);

 private:
  using View = std::pair<KeyId, std::string_view>;
  struct Hash {
    using is_transparent = void;
    std::size_t operator()(const View& key) const;
  };
  struct Equal {
    using is_transparent = void;
    bool operator()(const View& one, const View& other) const { return one == other; }
  };
  using Map = std::unordered_map<std::pair<KeyId, std::string>, Precedent, Hash, Equal>;

  Precedent& use(const CallKey& key);
  Map::value_type& make_recent(const View& view);

  // Whatever is used moves to `recent_`. When that is full it replaces `older_`.
  Map recent_;
  Map older_;
  std::size_t recent_bytes_ = 0;
  std::array<Map::value_type*, 1024> last_by_hash_{};  // of `recent_`; spares a launch the search
};

}  // namespace rgpu::client
