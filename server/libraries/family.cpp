#include "server/libraries/family.hpp"

#include "proto/text.hpp"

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
  if (!major || rest.find_first_not_of(".0123456789") != rest.npos || (!version && !rest.empty())) {
    return std::nullopt;
  }
  for (const Family& family : kFamilies) {
    for (const std::string_view member : split(family.members, ' ')) {
      if (is_member(stem, member)) return LibraryName{&family, std::string(stem), *major, version};
    }
  }
  return std::nullopt;
}

std::string LibraryName::package(std::string_view folder) const {
  return family->has_tables ? std::string(folder) : toolkit_package(family->name);
}

std::optional<Version> version_of_file(const LibraryName& library, const fs::path& real) {
  if (const auto name = LibraryName::parse(real.filename().string()); name && name->version) {
    return name->major == library.major ? name->version : std::nullopt;
  }
  if (library.version) return library.version;
  if (!library.family->has_tables) {
    return version_of_toolkit_file(library.family->name, library.major, real.native());
  }
  const fs::path folder = real.parent_path();
  return version_of_package(library.major, folder.filename().string(),
                            names_in(folder.parent_path()));
}

}  // namespace rgpu::libraries
