// What the client knows of each driver object.
#pragma once

#include <algorithm>
#include <chrono>
#include <memory>
#include <vector>

#include "client/call/handle_table.hpp"
#include "client/call/objects/kernels.hpp"
#include "client/connection/host_work.hpp"
#include "proto/api/driver/tables/driver.h"

namespace rgpu::client {

// A stream's progress. Events keep it after the stream is destroyed. A hold is a host function, or
// other work that may wait for the host (holds.hpp), and is known by its ticket.
struct Timeline {
  Ticket after_hold = 0;       // the last that new work must follow
  std::uint64_t finished = 0;  // its commands up to this serial are known to be done
  std::uint64_t idle_at = 0;   // it is idle while Session::work is this
  std::uint64_t quiet_at = 0;  // the same, but for small uploads that have not waited
  std::uint64_t capture = 0;   // the id of the last that it is known to have been in
};

struct Context : Object {
  static constexpr Kind kKind = Kind::kContext;

  CUdevice device = 0;
  bool active = true;  // a primary context outlives its release
  std::uint64_t finished = 0;
  std::uint64_t idle_at = 0;
  std::shared_ptr<Timeline> legacy = std::make_shared<Timeline>();
  Ticket blocking_after_hold = 0;  // the latest over its blocking streams
  Ticket awaited_hold = 0;         // what all its streams follow, after cuCtxWaitEvent
  unsigned attachments = 0;
  HandleId primary = 0;  // these two are set for a green context
  HandleId green = 0;
};

// A green context shares memory, modules and events with its primary one, which is its home.
inline HandleId home_of(const HandleTable& handles, HandleId context) {
  const auto* found = handles.find<Context>(context);
  return found != nullptr && found->primary != 0 ? found->primary : context;
}

struct Stream : Object {
  static constexpr Kind kKind = Kind::kStream;

  bool blocking = true;
  std::shared_ptr<Timeline> timeline = std::make_shared<Timeline>();
};

struct Event : Object {
  static constexpr Kind kKind = Kind::kEvent;
  static constexpr std::uint64_t kCaptured =
      UINT64_MAX;  // as `latest`, if it was recorded in a capture

  // What the worker says of the last record by itself.
  enum class Watch : std::uint8_t { kNone, kPending, kDone };

  // Times of one chain can be subtracted. Each link adds to the rounding.
  struct Time {
    std::uint64_t chain = 0;  // 0 if the time is not known
    std::uint64_t link = 0;
    double milliseconds = 0;
    double travelled = 0;  // the sum of the links' sizes
    float step = 0;        // this link, as the driver gave it
  };

  // Before a new record is sent. What the worker says of the one before no longer counts.
  void renew() {
    ++record;
    watch = Watch::kNone;
    time = {};
    work = capture = 0;
  }

  std::shared_ptr<Timeline> timeline;  // null until it is recorded
  std::uint64_t latest = 0;            // it is done once its timeline has finished up to here
  std::uint64_t proves = 0;            // once it is done, its timeline has finished up to here
  Ticket after_hold = 0;
  std::uint64_t record = 0;   // counts them
  std::uint64_t work = 0;     // Session::work after the last
  std::uint64_t capture = 0;  // that it was last recorded in, if that is known
  Watch watch{};
  std::chrono::steady_clock::time_point pending_at;  // when it was last known not to be done
  Time time;
  bool is_timed = false;
  bool is_untracked = false;  // see lose_track
  bool is_shared = false;     // with other processes
};

// A stream or default stream, as one thread sees it. Valid until the lock is next released.
struct StreamView {
  enum class Role { kLegacy, kBlocking, kNonBlocking };

  Context* context = nullptr;
  const std::shared_ptr<Timeline>* timeline = nullptr;
  Role role{};

  explicit operator bool() const { return context != nullptr; }

  // The last hold that work added now would follow. The legacy stream waits for the
  // blocking streams of its context, and they for it.
  Ticket after_hold() const {
    const Ticket implied = role == Role::kLegacy     ? context->blocking_after_hold
                           : role == Role::kBlocking ? context->legacy->after_hold
                                                     : 0;
    return std::max({(*timeline)->after_hold, implied, context->awaited_hold});
  }

  // Notes that work was added, and that it also follows this hold.
  void add_work(Ticket hold = 0) const {
    const Ticket last = (*timeline)->after_hold = std::max(after_hold(), hold);
    if (role == Role::kBlocking) {
      context->blocking_after_hold = std::max(context->blocking_after_hold, last);
    }
  }
};

}  // namespace rgpu::client
