// How the release of one of NVIDIA's libraries is told from the names of files.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace rgpu {

using Version = std::array<int, 3>;

// From "10.8.0", whatever follows it.
std::optional<Version> parse_version(std::string_view words);

// A minor version of -1 is one that is not known.
std::string version_text(const Version& version);

// The release of a library in a Python package, by the names of wheels and of .dist-info folders.
// `folder` is the package's name without its _cuNN. There is none unless all that have it agree.
std::optional<Version> version_of_package(int major, std::string_view folder,
                                          std::span<const std::string> distributions);

// The major version of CUDA that a package was built for, by its _cuNN. It is 0 unless all that
// have it agree.
int cuda_of_package(std::string_view folder, std::span<const std::string> distributions);

// The same for a package that is installed here, such as site-packages/tensorrt_libs.
int cuda_of_package_folder(std::string_view folder);

// These three are for cuBLAS, cuDNN and the like. `real` is a library's path, with links resolved.
std::string toolkit_package(std::string_view family);
std::optional<Version> version_of_toolkit_file(std::string_view family, int major,
                                               std::string_view real);
int cuda_of_toolkit_file(std::string_view family, std::string_view real);

// Sorted. A folder that cannot be read has none.
std::vector<std::string> names_in(const std::string& folder);

}  // namespace rgpu
