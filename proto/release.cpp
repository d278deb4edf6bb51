#include "proto/release.hpp"

#include <dirent.h>

#include <algorithm>
#include <memory>

#include "proto/text.hpp"

namespace rgpu {
namespace {

// tensorrt_cu12_libs installs the folder tensorrt_libs.
std::string folder_of_distribution(std::string_view name) {
  std::string folder;
  for (const std::string_view word : split(name, '_')) {
    const bool names_cuda =
        word.starts_with("cu") && word.find_first_not_of("0123456789", 2) == word.npos;
    if (!names_cuda) folder += text(folder.empty() ? "" : "_", word);
  }
  return folder;
}

}  // namespace

std::optional<int> take_number(std::string_view& words) {
  int number = 0;
  const auto parsed = std::from_chars(words.begin(), words.end(), number);
  if (parsed.ec != std::errc() || words.starts_with('-')) return std::nullopt;
  words.remove_prefix(parsed.ptr - words.begin());
  return number;
}

std::optional<Version> parse_version(std::string_view words) {
  Version version{};
  for (int& part : version) {
    const auto number = take_number(words);
    if (!number) return std::nullopt;
    part = *number;
    if (words.starts_with('.')) words.remove_prefix(1);
  }
  return version;
}

std::string version_text(const Version& version) {
  return version[1] < 0 ? text(version[0]) : text(version[0], ".", version[1], ".", version[2]);
}

std::optional<Version> version_of_package(int major, std::string_view folder,
                                          std::span<const std::string> distributions) {
  std::optional<Version> found;
  for (const std::string& name : distributions) {
    const std::vector<std::string_view> parts = split(name, '-');
    if (parts.size() < 2 || folder_of_distribution(parts[0]) != folder ||
        !(name.ends_with(".dist-info") || name.ends_with(".whl"))) {
      continue;
    }
    const auto version = parse_version(parts[1]);
    if (!version || (*version)[0] != major) continue;
    if (found && found != version) return std::nullopt;
    found = version;
  }
  return found;
}

std::string toolkit_package(std::string_view family) { return text("nvidia_", family); }

// A wheel puts its libraries in nvidia/FAMILY/lib, or in nvidia/cu13/lib.
std::optional<Version> version_of_toolkit_file(std::string_view family, int major,
                                               std::string_view real) {
  constexpr std::string_view kSuffix = ".so.";
  if (const std::size_t at = real.rfind(kSuffix); at != real.npos) {
    const auto version = parse_version(real.substr(at + kSuffix.size()));
    if (version && (*version)[0] == major) return version;
  }
  const std::size_t at = real.rfind("/nvidia/");
  if (at == real.npos) return std::nullopt;
  return version_of_package(major, toolkit_package(family),
                            names_in(std::string(real.substr(0, at))));
}

std::vector<std::string> names_in(const std::string& folder) {
  std::vector<std::string> names;
  const std::unique_ptr<DIR, int (*)(DIR*)> opened(opendir(folder.c_str()), closedir);
  while (const dirent* entry = opened ? readdir(opened.get()) : nullptr) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  std::sort(names.begin(), names.end());
  return names;
}

}  // namespace rgpu
