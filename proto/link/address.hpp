// Network addresses as users write them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace rgpu {

struct Address {
  std::string host;
  std::uint16_t port = 0;
  std::string path{};  // of a Unix socket, in place of the other two; "@NAME" is an abstract one

  // Takes HOST, HOST:PORT, [IPV6], [IPV6]:PORT or unix:PATH. Throws std::invalid_argument.
  static Address parse(std::string_view words);

  std::string str() const;
};

}  // namespace rgpu
