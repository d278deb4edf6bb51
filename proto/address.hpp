// Network addresses as users write them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace rgpu {

struct Address {
  std::string host;
  std::uint16_t port = 0;

  // Takes HOST, HOST:PORT, [IPV6] or [IPV6]:PORT. Throws std::invalid_argument.
  static Address parse(std::string_view words);

  std::string str() const;
};

}  // namespace rgpu
