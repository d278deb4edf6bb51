// The calls that tables/nvml.txt describes. server/worker/api/nvml/ has the other end.
#pragma once

#include "proto/api/nvml/monitor.hpp"
#include "shim/nvml/session.hpp"

namespace rgpu::nvml {

// A call's argument: a pointer or a number, as its Parameter says.
union Argument {
  Argument(void* value) : pointer(value) {}
  Argument(unsigned value) : number(value) {}

  void* pointer;
  unsigned number;
};

// Throws Failure.
void forward(Session& session, const monitor::Query& query, std::span<const Argument> arguments);

template <class... Arguments>
Result call(const monitor::Query& query, Arguments... arguments) noexcept {
  const std::array<Argument, sizeof...(arguments)> all{arguments...};
  return enter([&](Session& session) { forward(session, query, all); });
}

// Names the call and the reason on stderr, once.
Result refuse(const char* name, const char* reason) noexcept;

// Throws Failure if the words and their NUL do not fit.
void give_text(std::string_view words, char* buffer, unsigned capacity);

}  // namespace rgpu::nvml
