#include "proto/link/address.hpp"

#include <stdexcept>

#include "proto/base/number.hpp"
#include "proto/base/text.hpp"
#include "proto/wire/wire.hpp"

namespace rgpu {

Address Address::parse(std::string_view words) {
  auto mistake = [words](std::string_view cause) {
    return std::invalid_argument(text("'", words, "' is not an address: ", cause,
                                      ". Write HOST:PORT, [ADDRESS]:PORT for IPv6, or unix:PATH"));
  };
  // With digits alone after it, "unix" is a host's name.
  constexpr std::string_view kUnix = "unix:";
  if (words.starts_with(kUnix) &&
      words.find_first_not_of("0123456789", kUnix.size()) != words.npos) {
    return {.host = {}, .path = std::string(words.substr(kUnix.size()))};
  }
  const bool bracketed = words.starts_with('[');
  const std::size_t host_end = std::min(words.find(bracketed ? ']' : ':'), words.size());
  if (bracketed && host_end == words.size()) throw mistake("its bracket is not closed");
  const std::size_t skip = bracketed ? 1 : 0;

  Address address{std::string(words.substr(skip, host_end - skip)), kDefaultPort};
  if (address.host.empty()) throw mistake("it has no host");
  if (const std::string_view rest = words.substr(host_end + skip); !rest.empty()) {
    const auto port = whole_number<std::uint16_t>(rest.substr(1));
    if (rest.front() != ':' || !port) throw mistake("its port is not a number from 0 to 65535");
    address.port = *port;
  }
  return address;
}

std::string Address::str() const {
  if (!path.empty()) return "unix:" + path;
  return host.find(':') == std::string::npos ? text(host, ":", port) : text("[", host, "]:", port);
}

}  // namespace rgpu
