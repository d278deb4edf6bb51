// The table behind cuGetProcAddress.
#pragma once

#include <span>
#include <string_view>

namespace rgpu {

struct Variant {
  std::string_view name;
  int version;
  bool per_thread;
  int (*function)();
};

// Sorted by name, then with the per-thread variants last, then by version.
std::span<const Variant> variants();

}  // namespace rgpu
