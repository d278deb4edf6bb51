// The releases of NVIDIA's libraries that this server has. Every call looks at the disk anew, and
// none runs a library.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace rgpu {

struct LibraryRelease {
  int major = 0;
  int minor = 0;  // -1 if no name tells it, which will not do for TensorRT
  int patch = 0;
  std::filesystem::path folder;  // holds NAME.so.MAJOR or NAME.so.MAJOR.MINOR.PATCH
};

enum class Search { kEverywhere, kNamedFolders };

// `family` is one of server/libraries/family.hpp. In search order: the folders that --library-path
// names, the store, the system's folders.
std::vector<LibraryRelease> find_releases(std::string_view family,
                                          Search search = Search::kEverywhere);

// Where TensorRT's interface tables may be, as MAJOR.MINOR.PATCH.txt: those that were added, then
// those that were installed. The folders need not exist.
std::vector<std::filesystem::path> table_folders();

}  // namespace rgpu
