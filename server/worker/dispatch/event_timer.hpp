// Reads the elapsed times that a program is likely to ask for after a wait. The program has not
// asked yet, so its other threads may be destroying these events, or recording them in a capture,
// which a query would spoil.
#pragma once

#include <mutex>
#include <vector>

#include "proto/api/driver/tables/driver.h"
#include "server/worker/dispatch/handles.hpp"
#include "server/worker/driver.hpp"

namespace rgpu::worker {

class EventTimer {
 public:
  struct Order {
    std::vector<rgpuEventRecord> records;
    std::uint64_t serial = 0;  // of the command that gave it
  };

  explicit EventTimer(Handles& handles) : handles_(handles) {}

  // Has the time of each record that is done, and leaves the order empty.
  std::vector<EventTime> read(const Driver& driver, Order& order);

  CUresult destroy(const Driver& driver, CUevent event, HandleId id);
  void note_capture(std::uint64_t serial);

 private:
  Handles& handles_;
  std::mutex mutex_;  // taken before those of the handles
  std::uint64_t last_capture_ = 0;
};

}  // namespace rgpu::worker
