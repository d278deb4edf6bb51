// Servers' addresses as people write them. Mistakes throw std::invalid_argument.
#pragma once

#include <vector>

#include "proto/link/address.hpp"

namespace rgpu::control {

Address parse_server(std::string_view words);

// With ',' or ';' between them. `source` is for messages.
std::vector<Address> parse_server_list(std::string_view list, const char* source);

}  // namespace rgpu::control
