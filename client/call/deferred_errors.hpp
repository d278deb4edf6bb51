// Failures that no call could return, because it had returned already. Later work has used the
// missing results, so each sticks to its context as a kernel's fault does, until that context ends.
#pragma once

#include <map>
#include <set>
#include <string>

#include "proto/api/driver/driver_api.hpp"
#include "proto/wire/handle_kind.hpp"
#include "proto/wire/wire.hpp"

namespace rgpu::client {

// Contexts are known by their homes here: see Session::home_of.
class DeferredErrors {
 public:
  // Says on stderr which call it was, if it is the context's first.
  void note_failure(HandleId context, const FailedCommand& failed);

  // A kernel has faulted. The driver itself goes on reporting that.
  void note_fault(HandleId context) { faulted_.insert(context); }

  // For a library whose work may be missing from any context, now or later. `words` are said when
  // a call first fails for it. Needs no lock and no session.
  static void fail_every_context(std::string words);

  // Whether a command before this serial has failed in the context.
  bool has_failed_before(HandleId context, std::uint64_t serial) const;
  bool has_failed(HandleId context) const;

  // If not, the client cannot tell what a call returns.
  bool empty() const;

  void forget(HandleId context);

 private:
  std::map<HandleId, std::uint64_t> first_failed_;  // the command's serial
  std::set<HandleId> faulted_;
};

}  // namespace rgpu::client
