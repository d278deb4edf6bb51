// Finds and applies the changes to memory that both ends have a copy of. The last synced copy is
// that memory as the two last agreed on it, kept by the client's addresses. It starts as zeros.
//
// The body of a Changes frame is a series of Change headers, each followed by its bytes: the new
// ones XOR the last synced copy's. A zero leaves its byte alone, so that a change at one end never
// overwrites a neighbouring change at the other. A Change without bytes is a sign:
//
//   at address 0      the changes up to the next such sign are stored at once (snapshot.hpp)
//   with the top bit  to the worker: the mirror that begins there goes dormant, or wakes
//   at any other      streams wait for that word or write it, so it is a flag
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <unordered_map>
#include <vector>

#include "proto/base/mapping.hpp"
#include "proto/wire/codec.hpp"
#include "proto/wire/mirrors/word_stores.hpp"

namespace rgpu {

// It lies within one page.
struct Change {
  std::uint64_t address = 0;
  std::uint64_t size = 0;
};
static_assert(sizeof(Change) == 16);

class SyncedCopy {
 public:
  // Is given each frame's body, and may move from it.
  using Send = std::function<void(Buffer&)>;

  // Adds to `body` how the memory differs, and takes it as the last synced copy. Other threads may
  // be writing.
  void compare(std::uint64_t address, Bytes memory, Buffer& body, const Send& send_full);

  // Adds one change to `body`, without the zeros at its ends.
  static void put(std::uint64_t address, Bytes difference, Buffer& body, const Send& send_full);

  // As compare(), but each page's difference is XORed into `found`. False if there is none.
  using Page = std::array<std::byte, kPageBytes>;
  using Differences = std::map<std::uint64_t, Page>;
  bool collect(std::uint64_t address, Bytes memory, Differences& found);

  // Gives each change of a frame to `take`, which may apply it. Throws ProtocolError.
  using SetDormant = std::function<void(std::uint64_t address, bool is_dormant)>;
  void receive(Reader body, const std::function<void(const Change&, Bytes)>& take,
               const SetDormant& set_dormant = {});

  static Change dormancy_sign(std::uint64_t address, bool is_dormant);

  // Without `memory`, where the change begins, only the last synced copy takes it.
  void apply(const Change& change, Bytes difference, std::byte* memory);

  void clear(std::uint64_t address, std::uint64_t size);

  // By their addresses, rounded down to a whole word. Adding says whether the flag is new.
  static constexpr std::size_t kWord = sizeof(std::uint64_t);
  bool add_flag(std::uint64_t address) { return flags_.insert(address / kWord * kWord).second; }
  const std::set<std::uint64_t>& flags() const { return flags_; }

 private:
  std::byte* at(std::uint64_t address);

  template <class Visit>
  void for_each_difference(std::uint64_t address, Bytes memory, Visit visit);

  std::set<std::uint64_t> flags_;
  std::vector<WordChange> together_;
  bool is_gathering_ = false;
  std::unordered_map<std::uint64_t, std::unique_ptr<Page>> pages_;  // a missing one is zeros
};

}  // namespace rgpu
