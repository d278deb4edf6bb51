// The store of libraries, format 1:
//
//   format                              "rgpu libraries 1"
//   FAMILY/M.m.p/LIBRARY.so.M.m.p       and a link to it, LIBRARY.so.M
//   FAMILY/M.m.p/plugins/               the administrator's own
//   tensorrt-tables/M.m.p.txt
//   .incoming/                          what the command that holds the store's lock is writing
#pragma once

#include "server/libraries/family.hpp"

namespace rgpu::libraries {

inline constexpr const char* kFormatFile = "format";
inline constexpr const char* kFormat = "rgpu libraries 1";
inline constexpr const char* kTablesFolder = "tensorrt-tables";

// Throws std::runtime_error if the store is of another format. One that is not there yet is fine.
void check_store(const fs::path& store);

// Those that have the family's main library.
std::vector<Version> releases_in(const fs::path& folder, const Family& family);

}  // namespace rgpu::libraries
