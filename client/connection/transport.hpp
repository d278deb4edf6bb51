// The links that a client can use, the fastest first.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace rgpu::client {

enum class Transport : std::uint8_t { kShm, kRdma, kTcp };

const char* name_of(Transport transport);

// "auto", or names between commas. Throws std::invalid_argument.
std::vector<Transport> parse_transports(std::string_view words);
std::string names_of(const std::vector<Transport>& transports);

}  // namespace rgpu::client
