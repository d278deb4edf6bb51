// The releases of NVIDIA's libraries that this server has. Every call looks at the disk anew, and
// none runs a library.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace rgpu {

struct LibraryRelease {
  int major = 0;
  int minor = 0;
  int patch = 0;
  std::filesystem::path folder;  // holds libnvinfer.so.MAJOR or libnvinfer.so.MAJOR.MINOR.PATCH
};

// `family` is "tensorrt". In search order: --library-path, the store, the system's folders.
std::vector<LibraryRelease> find_releases(std::string_view family);

// Where TensorRT's interface tables may be, as MAJOR.MINOR.PATCH.txt: those that were added, then
// those that were installed. The folders need not exist.
std::vector<std::filesystem::path> table_folders();

}  // namespace rgpu
