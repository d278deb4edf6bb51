// The conditions of --filter.
#pragma once

#include <string>
#include <string_view>

namespace rgpu::control {

struct Filter {
  // Takes KEY OPERATOR VALUE, with or without spaces. Throws std::invalid_argument.
  static Filter parse(std::string_view words);

  bool is_about_devices() const { return key.starts_with("device."); }

  // Numbers and releases are compared part by part, as far as the filter's value goes: 10.8 equals
  // 10.8.0 and 10.8.1, and is less than 10.13. A value that is not known is empty, and passes
  // nothing.
  bool passes(std::string_view actual) const;

  std::string key;
  std::string comparison;  // one of = != < <= > >=
  std::string value;
};

// Only the client knows by which address it has reached a server.
inline constexpr std::string_view kAddressKey = "server.addr";

// A library's name follows.
inline constexpr std::string_view kLibraryKey = "library.";

}  // namespace rgpu::control
