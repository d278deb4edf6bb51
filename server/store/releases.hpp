// The releases of NVIDIA's libraries that this server has. Every call looks at the disk anew, and
// none runs a library.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "proto/api/release.hpp"

namespace rgpu {

struct LibraryRelease {
  int major = 0;
  int minor = 0;  // -1 if no name tells it, which will not do for TensorRT
  int patch = 0;
  std::filesystem::path folder;  // holds NAME.so.MAJOR or NAME.so.MAJOR.MINOR.PATCH
  int cuda = 0;                  // the major version that it was built for; 0 if that is not known

  Version version() const { return {major, minor, patch}; }

  // Whether it may be the build for a program of this CUDA version, which may be 0 too.
  bool fits(int programs) const { return cuda == 0 || programs == 0 || cuda == programs; }
};

enum class Search { kEverywhere, kNamedFolders, kNamedFoldersAndStore };

// `family` is one of server/store/family.hpp. In search order: the folders that --library-path
// names, the store, the system's folders.
std::vector<LibraryRelease> find_releases(std::string_view family,
                                          Search search = Search::kEverywhere);

// All of them in search order, but first those that fit a program of this CUDA version.
std::vector<LibraryRelease> find_releases_for(std::string_view family, int cuda);

// Where TensorRT's interface tables may be, as MAJOR.MINOR.PATCH.txt: those that were added, then
// those that were installed. The folders need not exist.
std::vector<std::filesystem::path> table_folders();

}  // namespace rgpu
