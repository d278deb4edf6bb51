// Where the pool is. Mistakes throw std::invalid_argument.
#pragma once

#include "proto/control/server_list.hpp"

namespace rgpu::cli {

// A servers.conf.
std::vector<Address> read_server_file(const std::string& path);

// From RGPU_SERVERS, the user's servers.conf or the system's, whichever is there first. May be
// empty.
std::vector<Address> usual_servers();

}  // namespace rgpu::cli
