// Where the pool is. Mistakes throw std::invalid_argument.
#pragma once

#include <vector>

#include "proto/address.hpp"

namespace rgpu::cli {

// With ',' or ';' between them. `source` is for messages.
std::vector<Address> parse_server_list(std::string_view list, const char* source);

// A servers.conf.
std::vector<Address> read_server_file(const std::string& path);

// From RGPU_SERVERS, the user's servers.conf or the system's, whichever is there first. May be
// empty.
std::vector<Address> usual_servers();

}  // namespace rgpu::cli
