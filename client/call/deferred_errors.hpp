// The one place that decides what a late error does. That is a failure which no call could return,
// because it had returned already. Later work has used the missing results, so each sticks to its
// context as a kernel's fault does, until that context ends.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <set>
#include <string>

#include "client/call/handle_table.hpp"
#include "proto/api/driver/driver_api.hpp"

namespace rgpu::client {

// Those whose objects or memory a call uses, the current one first. The unused places are 0.
using UsedContexts = std::array<HandleId, 3>;

class DeferredErrors {
 public:
  explicit DeferredErrors(const HandleTable& handles) : handles_(handles) {}

  // Says on stderr which call it was, if it is the context's first.
  void note_failure(const FailedCommand& failed);

  // For a library whose work may be missing from any context, now or later. `words` are said when
  // a call first fails for it. Needs no lock and no session.
  static void fail_every_context(std::string words);

  // What a call that needs the results of earlier work returns instead of running, or success.
  CUresult check(const UsedContexts& used) const {
    return empty() ? CUDA_SUCCESS : check_each(used);
  }

  // What a call returns that has waited, and got this result from the driver.
  CUresult judge(CUresult result, bool needs_results, const UsedContexts& used);

  // The same as check(), for a host function that follows the command with this serial.
  CUresult check_before(HandleId context, std::uint64_t serial) const;

  // If not, the client cannot tell what a call returns.
  bool empty() const {
    return first_failed_.empty() && faulted_.empty() && failure_of_every_context == nullptr;
  }

  void forget(HandleId context);

 private:
  CUresult check_each(const UsedContexts& used) const;

  // Never freed, as exit handlers call CUDA.
  static inline std::atomic<const std::string*> failure_of_every_context;

  // A green context's failures are under its primary one.
  const HandleTable& handles_;
  std::map<HandleId, std::uint64_t> first_failed_;  // the command's serial
  std::set<HandleId> faulted_;  // by a kernel, which the driver itself goes on reporting
};

}  // namespace rgpu::client
