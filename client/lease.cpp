#include "client/lease.hpp"

#include <cinttypes>
#include <cstdio>
#include <cstdlib>

#include "proto/text.hpp"

namespace rgpu::client {

using KeyWords = std::array<std::uint64_t, 2>;

std::string Lease::str() const {
  const auto words = std::bit_cast<KeyWords>(key);
  return text(server.str(), ",", hex(words[0]), ",", hex(words[1]), ",", driver_version, ",",
              counters);
}

std::optional<Lease> Lease::from_environment() {
  const char* value = getenv(kLeaseVariable);
  if (value == nullptr) return std::nullopt;
  Lease lease;
  std::array<char, 128> server{};
  KeyWords words{};
  int rest = 0;
  if (std::sscanf(value, "%127[^,],%" SCNx64 ",%" SCNx64 ",%d,%n", server.data(), &words[0],
                  &words[1], &lease.driver_version, &rest) != 4 ||
      rest == 0) {
    return std::nullopt;
  }
  lease.server = Address::parse(server.data());
  lease.key = std::bit_cast<Key>(words);
  lease.counters = value + rest;
  return lease;
}

}  // namespace rgpu::client
