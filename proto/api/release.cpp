#include "proto/api/release.hpp"

#include <dirent.h>

#include <algorithm>
#include <memory>

#include "proto/base/number.hpp"
#include "proto/base/text.hpp"

namespace rgpu {
namespace {

// 12 for "cu12", and 0 for any other kind of word.
int cuda_named_by(std::string_view word) {
  if (!word.starts_with("cu")) return 0;
  word.remove_prefix(2);
  const auto major = take_number(word);
  return major && word.empty() ? *major : 0;
}

// tensorrt_cu12_libs installs the folder tensorrt_libs.
std::string folder_of_distribution(std::string_view name) {
  std::string folder;
  for (const std::string_view word : split(name, '_')) {
    if (cuda_named_by(word) == 0) folder += text(folder.empty() ? "" : "_", word);
  }
  return folder;
}

// Its name, its version and so on. Empty unless it is a wheel or a .dist-info of that package.
std::vector<std::string_view> fields_of(std::string_view distribution, std::string_view folder) {
  std::vector<std::string_view> fields = split(distribution, '-');
  const bool is_one = fields.size() >= 2 && folder_of_distribution(fields[0]) == folder &&
                      (distribution.ends_with(".dist-info") || distribution.ends_with(".whl"));
  if (!is_one) fields.clear();
  return fields;
}

// Of the site-packages that has the file under nvidia/.
std::vector<std::string> distributions_around(std::string_view real) {
  const std::size_t at = real.rfind("/nvidia/");
  return at != real.npos ? names_in(std::string(real.substr(0, at))) : std::vector<std::string>();
}

}  // namespace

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
    const std::vector<std::string_view> fields = fields_of(name, folder);
    const auto version = fields.empty() ? std::nullopt : parse_version(fields[1]);
    if (!version || (*version)[0] != major) continue;
    if (found && found != version) return std::nullopt;
    found = version;
  }
  return found;
}

int cuda_of_package(std::string_view folder, std::span<const std::string> distributions) {
  int found = 0;
  for (const std::string& name : distributions) {
    const std::vector<std::string_view> fields = fields_of(name, folder);
    if (fields.empty()) continue;
    for (const std::string_view word : split(fields[0], '_')) {
      const int cuda = cuda_named_by(word);
      if (cuda != 0 && found != 0 && found != cuda) return 0;
      found = std::max(found, cuda);
    }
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
  return version_of_package(major, toolkit_package(family), distributions_around(real));
}

int cuda_of_toolkit_file(std::string_view family, std::string_view real) {
  return cuda_of_package(toolkit_package(family), distributions_around(real));
}

int cuda_of_package_folder(std::string_view folder) {
  const std::size_t at = folder.rfind('/');
  if (at == folder.npos) return 0;
  return cuda_of_package(folder.substr(at + 1), names_in(std::string(folder.substr(0, at))));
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
