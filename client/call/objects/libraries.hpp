// What the client knows of a library's handle or descriptor.
#pragma once

#include <vector>

#include "client/call/handle_table.hpp"
#include "client/call/precedents.hpp"
#include "proto/api/libraries/interface.hpp"

namespace rgpu::client {

// A call that can be made again, on other objects or with other sizes.
struct RecordedCall {
  bool operator==(const RecordedCall&) const = default;

  const lib::Function* function = nullptr;  // null if the call could not be recorded

  // One for each parameter, and then the block that the call reads. A null pointer or handle has 0,
  // another handle 1, and a block its size plus 1.
  std::vector<std::uint64_t> words{};
  std::uint64_t sizes = 0;                  // a bit for each of the words that is one
  std::uint8_t filled = lib::kNoParameter;  // the array of descriptors that the call fills in
};

struct Setting {
  std::uint64_t which;
  KeyId value;
  KeyId outline;  // the same for values that differ only in their valid sizes
  RecordedCall call{};
};

// The arguments with which the library last got an idempotent function.
struct SentSetting {
  const lib::Function* function;
  std::vector<std::uint64_t> words;
};

// An element of an address array that leads to a scalar on the host.
struct HostOperand {
  std::uint32_t index;
  std::uint64_t address;
};

struct LibraryObject : Object {
  static constexpr Kind kKind = Kind::kLibraryObject;

  std::uint8_t type = 0;
  lib::Facts facts{};
  CUstream stream = nullptr;

  // The latest value of each, the latest last. Objects with the same list have the same `state`,
  // and a library treats them alike.
  std::vector<Setting> settings;
  KeyId state = 0;

  std::vector<SentSetting> sent;
  const lib::Function* owed = nullptr;  // one of those, not sent again though it resets another

  std::vector<HostOperand> operands;
  const void* user = nullptr;  // the thread that last named it to the worker
};

}  // namespace rgpu::client
