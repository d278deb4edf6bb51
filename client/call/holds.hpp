// Work in a stream, other than a host function, that may be waiting for the host: a wait for a word
// or for another process's event, or a kernel that can poll mapped memory. Until the program is
// known to have waited for it, uploads behind it take their bytes late, and mapped memory is
// polled. Work that only writes mapped memory is kept here too, for the polling alone, and a copy
// that only reads it, so that it stays mapped.
#pragma once

#include <condition_variable>

#include "client/call/objects/streams.hpp"

namespace rgpu::client {
class Client;
}

namespace rgpu::client {

class Holds {
 public:
  enum class Cause { kRead, kWrite, kKernel, kWait };

  explicit Holds(Client& client) : client_(client) {}

  // Before the work is sent. The hold lasts at least until end_call() with the same `call`.
  Ticket add(const StreamView& stream, Cause cause, const void* call) RGPU_LOCKED;
  void end_call(const void* call) RGPU_LOCKED;

  bool any(Cause least = Cause::kKernel) { return oldest(least) != kNone; }
  bool any_up_to(Ticket ticket) { return oldest(Cause::kKernel) <= ticket; }

  void forget(HandleId context);

 private:
  static constexpr Ticket kNone = UINT64_MAX;

  struct Hold {
    Ticket ticket;
    const Context* context;
    std::shared_ptr<Timeline> timeline;
    const void* call = nullptr;  // that is still adding work
    std::uint64_t serial = 0;    // it is over when its timeline has finished up to here
    Cause cause{};               // the last in the enum's order
  };

  void prune();
  Ticket oldest(Cause least);
  bool needs_polling() RGPU_LOCKED;
  void poll_while_held(Lock& lock) RGPU_LOCKED;

  Client& client_;
  std::vector<Hold> holds_;  // by ticket
  bool has_thread_ = false;
  bool is_parked_ = false;
  std::condition_variable wake_;
};

}  // namespace rgpu::client
