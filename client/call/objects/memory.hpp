// What the client knows of pools, physical allocations, green contexts and notifications.
#pragma once

#include "client/call/handle_table.hpp"
#include "client/connection/host_work.hpp"

namespace rgpu::client {

struct Pool : Object {
  static constexpr Kind kKind = Kind::kPool;

  CUdevice device = CU_DEVICE_INVALID;  // until a call has told
  std::uint64_t release_threshold = 0;
  std::uint64_t used = 0;  // by the program
  std::uint64_t most_used = 0;
  std::uint64_t spare = 0;              // freed by the program, and kept: see spare_memory.hpp
  bool has_grown_beside_spare = false;  // so the driver's own `most_used` is too high
};

// It keeps its id while it is mapped, since a mapping gives the same handle back.
struct Allocation : Object {
  static constexpr Kind kKind = Kind::kAllocation;

  unsigned references = 1;
  unsigned mappings = 0;
  std::uint64_t size = 0;  // these two are known if this process has created it
  CUdevice device = CU_DEVICE_INVALID;
};

struct GreenContext : Object {
  static constexpr Kind kKind = Kind::kGreenContext;

  HandleId converted = 0;
};

struct Notification : Object {
  static constexpr Kind kKind = Kind::kNotification;

  Ticket function = 0;
};

}  // namespace rgpu::client
