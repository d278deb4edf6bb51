// Settings that come from environment variables. An empty one counts as unset.
#pragma once

#include <cstdlib>
#include <stdexcept>

#include "proto/base/number.hpp"
#include "proto/base/text.hpp"

namespace rgpu {

inline std::string_view setting(const char* name) {
  const char* value = getenv(name);
  return value != nullptr ? value : "";
}

// Throws std::invalid_argument.
inline std::uint64_t number_setting(const char* name, std::uint64_t most, std::uint64_t otherwise) {
  const std::string_view digits = setting(name);
  if (digits.empty()) return otherwise;
  const auto number = whole_number(digits);
  if (!number || *number > most) {
    throw std::invalid_argument(
        text(name, " is '", digits, "'. Set it to a number from 0 to ", most, ", or unset it"));
  }
  return *number;
}

}  // namespace rgpu
