#include "server/libraries/family.hpp"

#include <algorithm>

#include "proto/text.hpp"

namespace rgpu::libraries {
namespace {

std::optional<int> take_number(std::string_view& words) {
  int number = 0;
  const auto parsed = std::from_chars(words.begin(), words.end(), number);
  if (parsed.ec != std::errc() || words.starts_with('-')) return std::nullopt;
  words.remove_prefix(parsed.ptr - words.begin());
  return number;
}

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
  return text(version[0], ".", version[1], ".", version[2]);
}

std::optional<LibraryName> LibraryName::parse(std::string_view name) {
  constexpr std::string_view kSuffix = ".so.";
  const std::size_t at = name.find(kSuffix);
  if (at == name.npos) return std::nullopt;
  const std::string_view numbers = name.substr(at + kSuffix.size());
  std::string_view rest = numbers;
  const auto major = take_number(rest);
  const auto version = parse_version(numbers);
  if (!major || rest.find_first_not_of(".0123456789") != rest.npos || (!version && !rest.empty())) {
    return std::nullopt;
  }
  for (const Family& family : kFamilies) {
    for (const std::string_view member : split(family.members, ' ')) {
      if (name.starts_with(member)) {
        return LibraryName{&family, std::string(name.substr(0, at)), *major, version};
      }
    }
  }
  return std::nullopt;
}

std::optional<Version> version_of_package(const LibraryName& library, std::string_view folder,
                                          std::span<const std::string> distributions) {
  std::optional<Version> found;
  for (const std::string& name : distributions) {
    const std::vector<std::string_view> parts = split(name, '-');
    if (parts.size() < 2 || folder_of_distribution(parts[0]) != folder ||
        !(name.ends_with(".dist-info") || name.ends_with(".whl"))) {
      continue;
    }
    const auto version = parse_version(parts[1]);
    if (!version || (*version)[0] != library.major) continue;
    if (found && found != version) return std::nullopt;
    found = version;
  }
  return found;
}

std::optional<Version> version_of_file(const LibraryName& library, const fs::path& real) {
  if (const auto name = LibraryName::parse(real.filename().string()); name && name->version) {
    return name->major == library.major ? name->version : std::nullopt;
  }
  if (library.version) return library.version;
  const fs::path folder = real.parent_path();
  return version_of_package(library, folder.filename().string(), names_in(folder.parent_path()));
}

std::vector<std::string> names_in(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  std::sort(names.begin(), names.end());
  return names;
}

}  // namespace rgpu::libraries
