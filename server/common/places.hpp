// Where a server keeps and finds files. rgpud puts its flags into these variables, so that it and
// its workers read the same settings.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace rgpu {

inline constexpr const char* kLibraryPathVariable = "RGPU_LIBRARY_PATH";
inline constexpr const char* kStoreVariable = "RGPU_STORE";
inline constexpr const char* kCacheVariable = "RGPU_CACHE";
inline constexpr const char* kCacheSizeVariable = "RGPU_CACHE_SIZE";

inline constexpr std::uint64_t kDefaultCacheMib = 16 << 10;
inline constexpr std::uint64_t kMaxCacheMib = std::uint64_t{1} << 32;

std::vector<std::filesystem::path> library_path();

// Each is empty if none is named and the user has no home.
std::filesystem::path store_folder();
std::filesystem::path cache_folder();

// 0 if there is no cache. Throws std::invalid_argument.
std::uint64_t cache_bytes();

// The installation's lib/rgpu, from rgpud and from a worker alike.
std::filesystem::path parts_folder();

}  // namespace rgpu
