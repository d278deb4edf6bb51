// What the client knows of pools, physical allocations, green contexts and notifications.
#pragma once

#include "client/call/handle_table.hpp"
#include "client/connection/host_work.hpp"

namespace rgpu::client {

struct Pool : Object {
  static constexpr Kind kKind = Kind::kPool;

  CUdevice device = CU_DEVICE_INVALID;  // until a call has told
};

// It keeps its id while it is mapped, since a mapping gives the same handle back.
struct Allocation : Object {
  static constexpr Kind kKind = Kind::kAllocation;

  unsigned references = 1;
  unsigned mappings = 0;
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
