// The store of libraries, format 2:
//
//   format                              "rgpu libraries 2"
//   FAMILY/M.m.p/LIBRARY.so.M.m.p       and a link to it by its soname
//   FAMILY/M.m.p/cuda-version           the major version that these were built for, if known
//   FAMILY/M.m.p/plugins/, libraries/   the administrator's own
//   FAMILY/M.m.p/cuNN/                  a build for another CUDA version, laid out the same way
//   tensorrt-tables/M.m.p.txt
//   .incoming/                          what the command that holds the store's lock is writing
//
// Format 1 has neither cuda-version nor cuNN/, so it is read as it is. Its migration moves no
// file: workers that are running open their libraries' parts later, by the same paths.
#pragma once

#include "server/store/family.hpp"
#include "server/store/releases.hpp"

namespace rgpu::libraries {

inline constexpr const char* kFormatFile = "format";
inline constexpr const char* kFormat = "rgpu libraries 2";
inline constexpr const char* kFirstFormat = "rgpu libraries 1";
inline constexpr const char* kCudaFile = "cuda-version";
inline constexpr const char* kTablesFolder = "tensorrt-tables";

// Throws std::runtime_error if the store is of an unknown format. One that is not there yet is
// fine.
void check_store(const fs::path& store);

// What the folder's kCudaFile says, or 0.
int noted_cuda(const fs::path& folder);

// Those that have the family's main library.
std::vector<LibraryRelease> releases_in(const fs::path& folder, const Family& family);

}  // namespace rgpu::libraries
