// What the caller of a remote call knows beyond its table line. It is the last argument of every
// generated function, and applies to that call alone.
#pragma once

#include "client/call/shortcuts.hpp"
#include "client/connection/command_stream.hpp"

namespace rgpu::client {

struct Terms {
  // For a call that the table would defer.
  std::optional<Why> must_wait{};

  // For a call without outputs that the table makes wait: it cannot fail, and nothing that the
  // program can see depends on its wait.
  std::optional<Shortcut> may_defer{};

  Sending sending{};

  // When it has succeeded, all work in its stream is done, its own too.
  bool drains = false;

  // It is deferred although the worker blocks in it, so no other thread's command may pass it.
  bool is_barrier = false;
};

inline Terms wait_if(bool condition, Why why = Why::kUnsure) {
  return {condition ? std::optional(why) : std::nullopt};
}

inline Terms wait_if(const Decision& decision) { return wait_if(decision.waits(), decision.why); }

}  // namespace rgpu::client
