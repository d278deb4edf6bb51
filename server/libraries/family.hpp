// Libraries that are released together, and how their release is told from names.
#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace rgpu::libraries {

namespace fs = std::filesystem;

struct Family {
  std::string_view name;     // also its folder in the store, and how its wheels' names begin
  std::string_view main;     // the library without which there is no release
  std::string_view members;  // how its libraries' names begin, with spaces between
  bool has_tables = false;
};

inline constexpr Family kTensorRt{"tensorrt", "libnvinfer", "libnvinfer libnvonnxparser", true};
inline constexpr std::array kFamilies{kTensorRt};

using Version = std::array<int, 3>;

// From "10.8.0", whatever follows it.
std::optional<Version> parse_version(std::string_view words);
std::string version_text(const Version& version);

// What a name such as libnvinfer.so.10 or libnvinfer.so.10.8.0 says.
struct LibraryName {
  const Family* family = nullptr;
  std::string stem;
  int major = 0;
  std::optional<Version> version;

  static std::optional<LibraryName> parse(std::string_view name);
  bool is_main() const { return stem == family->main; }
};

// The release of a library in a Python package's folder, by the names of wheels and of .dist-info
// folders. There is none unless all that belong to that folder agree.
std::optional<Version> version_of_package(const LibraryName& library, std::string_view folder,
                                          std::span<const std::string> distributions);

// `real` is the library's file, with links resolved.
std::optional<Version> version_of_file(const LibraryName& library, const fs::path& real);

// Sorted. A folder that cannot be read has none.
std::vector<std::string> names_in(const fs::path& folder);

}  // namespace rgpu::libraries
