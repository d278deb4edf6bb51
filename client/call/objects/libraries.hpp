// What the client knows of a library's handle or descriptor.
#pragma once

#include <vector>

#include "client/call/handle_table.hpp"
#include "client/call/precedents.hpp"
#include "proto/api/libraries/values.hpp"

namespace rgpu::client {

struct Setting {
  std::uint64_t which;
  KeyId value;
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

  std::vector<HostOperand> operands;
  const void* user = nullptr;  // the thread that last named it to the worker
};

}  // namespace rgpu::client
