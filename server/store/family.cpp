#include "server/store/family.hpp"

#include <cstring>

#include "proto/base/mapping.hpp"
#include "proto/base/number.hpp"
#include "proto/base/text.hpp"

namespace rgpu::libraries {
namespace {

bool is_member(std::string_view stem, std::string_view member) {
  if (!member.ends_with('*')) return stem == member;
  return stem.starts_with(member.substr(0, member.size() - 1));
}

}  // namespace

std::optional<LibraryName> LibraryName::parse(std::string_view name) {
  constexpr std::string_view kSuffix = ".so.";
  const std::size_t at = name.find(kSuffix);
  if (at == name.npos) return std::nullopt;
  const std::string_view stem = name.substr(0, at);
  const std::string_view numbers = name.substr(at + kSuffix.size());
  std::string_view rest = numbers;
  const auto major = take_number(rest);
  const auto version = parse_version(numbers);
  const bool is_soname = rest.empty() || stem == kNvrtcBuiltins;
  if (!major || rest.find_first_not_of(".0123456789") != rest.npos || (!version && !is_soname)) {
    return std::nullopt;
  }
  for (const Family& family : kFamilies) {
    for (const std::string_view member : split(family.members, ' ')) {
      if (is_member(stem, member)) return LibraryName{&family, std::string(stem), *major, version};
    }
  }
  return std::nullopt;
}

std::string LibraryName::soname(const Version& release) const {
  return text(stem, ".so.", release[0], stem == kNvrtcBuiltins ? text(".", release[1]) : "");
}

std::string LibraryName::package(std::string_view folder) const {
  return family->has_tables ? std::string(folder) : toolkit_package(family->component);
}

std::optional<Version> version_of_file(const LibraryName& library, const fs::path& real) {
  if (const auto name = LibraryName::parse(real.filename().string()); name && name->version) {
    return name->major == library.major ? name->version : std::nullopt;
  }
  if (library.version) return library.version;
  if (!library.family->has_tables) {
    return version_of_toolkit_file(library.family->component, library.major, real.native());
  }
  const fs::path folder = real.parent_path();
  return version_of_package(library.major, folder.filename().string(),
                            names_in(folder.parent_path()));
}

int cuda_of_file(const LibraryName& library, const fs::path& real) {
  if (!library.family->has_builds) return 0;
  return library.family->has_tables
             ? cuda_of_package_folder(real.parent_path().native())
             : cuda_of_toolkit_file(library.family->component, real.native());
}

std::set<std::string> strings_in(const fs::path& file, std::string_view start) {
  constexpr std::size_t kLongest = 64;
  const Mapping mapped = Mapping::of_file(file.c_str());
  if (!mapped) return {};
  std::set<std::string> found;
  std::string_view rest = mapped.text();
  while (const void* at = memmem(rest.data(), rest.size(), start.data(), start.size())) {
    rest.remove_prefix(static_cast<const char*>(at) - rest.data() + start.size());
    const std::size_t end = rest.substr(0, kLongest).find('\0');
    if (end != rest.npos) found.emplace(rest.substr(0, end));
  }
  return found;
}

int cuda_named_in(const std::vector<fs::path>& files) {
  for (const fs::path& file : files) {
    std::set<int> majors;
    for (const char* start : {"libcublasLt.so.", "libnvrtc.so."}) {
      for (std::string_view numbers : strings_in(file, start)) {
        if (const auto major = take_number(numbers)) majors.insert(*major);
      }
    }
    if (!majors.empty()) return majors.size() == 1 ? *majors.begin() : 0;
  }
  return 0;
}

}  // namespace rgpu::libraries
