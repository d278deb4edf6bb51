// Finds and applies the changes to memory that both ends have a copy of. A twin is that memory as
// the two last agreed on it, kept by the client's addresses. It starts as zeros.
//
// The body of a Changes frame is a series of Change headers, each followed by its bytes: the new
// ones XOR the twin's. A zero leaves its byte alone, so that a change at one end never overwrites a
// neighbouring change at the other.
#pragma once

#include <functional>
#include <memory>
#include <unordered_map>

#include "proto/codec.hpp"
#include "proto/mapping.hpp"

namespace rgpu {

// It lies within one page.
struct Change {
  std::uint64_t address = 0;
  std::uint64_t size = 0;
};
static_assert(sizeof(Change) == 16);

class Twin {
 public:
  // Is given each frame's body, and may move from it.
  using Send = std::function<void(Buffer&)>;

  // Adds to `body` how the memory differs, and takes it as the twin. Other threads may be writing.
  void compare(std::uint64_t address, Bytes memory, Buffer& body, const Send& send_full);

  // Reads one change. Throws ProtocolError.
  static std::pair<Change, Bytes> read(Reader& body);

  // Without `memory`, where the change begins, only the twin takes it.
  void apply(const Change& change, Bytes difference, std::byte* memory);

  void clear(std::uint64_t address, std::uint64_t size);

 private:
  using Page = std::array<std::byte, kPageBytes>;

  std::byte* at(std::uint64_t address);

  std::unordered_map<std::uint64_t, std::unique_ptr<Page>> pages_;  // a missing one is zeros
};

}  // namespace rgpu
