#include "proto/control/server_list.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <filesystem>

#include "proto/base/text.hpp"
#include "proto/control/cli/words.hpp"
#include "proto/wire/wire.hpp"

namespace rgpu::control {

Address parse_server(std::string_view words) {
  const std::string host(words.substr(0, words.find('%')));
  if (in6_addr bare{}; inet_pton(AF_INET6, host.c_str(), &bare) == 1)
    return {std::string(words), kDefaultPort};
  Address address = Address::parse(words);
  if (address.host.find_first_of(" \t,;/") != std::string::npos ||
      (address.path.empty() && address.port == 0)) {
    throw std::invalid_argument(
        text("'", words, "' is not a server's address. Write HOST or HOST:PORT"));
  }
  // The command may change its directory.
  if (!address.path.empty() && !address.path.starts_with('@'))
    address.path = std::filesystem::absolute(address.path);
  return address;
}

std::vector<Address> parse_server_list(std::string_view list, const char* source) {
  std::string words(list);
  std::ranges::replace(words, ';', ',');
  std::vector<Address> servers;
  try {
    for (const std::string_view entry : split(words, ',')) {
      if (!trimmed(entry).empty()) servers.push_back(parse_server(trimmed(entry)));
    }
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(text(source, ": ", error.what()));
  }
  if (servers.empty())
    throw std::invalid_argument(
        text(source, " names no server. Write HOST[:PORT], with , or ; between them"));
  return servers;
}

}  // namespace rgpu::control
