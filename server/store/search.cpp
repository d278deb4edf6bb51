// Finds releases in the store and in other folders.

#include <algorithm>

#include "proto/base/number.hpp"
#include "proto/base/system_file.hpp"
#include "proto/base/text.hpp"
#include "server/common/places.hpp"
#include "server/store/releases.hpp"
#include "server/store/store.hpp"

namespace rgpu::libraries {
namespace {

constexpr std::array kSystemFolders{"/usr/local/lib", "/usr/local/cuda/lib64",
#ifdef __aarch64__
                                    "/usr/lib/aarch64-linux-gnu",
#else
                                    "/usr/lib/x86_64-linux-gnu",
#endif
                                    "/usr/lib64", "/usr/lib"};

bool is_readable(const fs::path& store) {
  const std::string format = first_line(store / kFormatFile);
  return !store.empty() && (format.empty() || format == kFormat || format == kFirstFormat);
}

// The oldest CUDA first, as it runs on the most drivers. A build that may be for any comes last.
std::vector<fs::path> builds_in(const fs::path& release) {
  std::vector<fs::path> builds{release};
  for (const std::string& name : names_in(release)) {
    if (name == text("cu", noted_cuda(release / name))) builds.push_back(release / name);
  }
  std::ranges::sort(builds, {}, [](const fs::path& build) {
    const int cuda = noted_cuda(build);
    return std::pair(cuda == 0, cuda);
  });
  return builds;
}

std::vector<fs::path> folders_of(const Family& family, Search search) {
  std::vector<fs::path> folders;
  for (const fs::path& named : library_path()) {
    folders.insert(folders.end(), {named, named / "lib"});
    for (const std::string_view package : split(family.packages, ' ')) {
      folders.push_back(named / package);
    }
    folders.insert(folders.end(), {named / "lib64", named / "nvidia" / family.component / "lib",
                                   named / "nvidia/cu13/lib"});
  }
  if (search == Search::kNamedFolders) return folders;
  if (const fs::path store = store_folder(); is_readable(store)) {
    std::vector<std::string> names = names_in(store / family.name);
    std::sort(names.begin(), names.end(),
              [](const auto& a, const auto& b) { return parse_version(a) > parse_version(b); });
    for (const std::string& name : names) {
      std::ranges::copy(builds_in(store / family.name / name), std::back_inserter(folders));
    }
  }
  if (search == Search::kNamedFoldersAndStore) return folders;
  folders.insert(folders.end(), kSystemFolders.begin(), kSystemFolders.end());
  return folders;
}

}  // namespace

void check_store(const fs::path& store) {
  if (store.empty() || is_readable(store)) return;
  throw std::runtime_error(text("the store ", store.string(), " has the format '",
                                first_line(store / kFormatFile), "', and this rgpud knows '",
                                kFormat, "'. Upgrade rgpud, or name another folder with --store"));
}

int noted_cuda(const fs::path& folder) {
  const std::string line = first_line(folder / kCudaFile);
  std::string_view number = line;
  return take_number(number).value_or(0);
}

std::vector<LibraryRelease> releases_in(const fs::path& folder, const Family& family) {
  std::vector<LibraryRelease> releases;
  for (const std::string& name : names_in(folder)) {
    const auto library = LibraryName::parse(name);
    if (!library || !family.is_main(library->stem)) continue;
    std::error_code error;
    const fs::path real = fs::canonical(folder / name, error);
    if (!fs::is_regular_file(real, error)) continue;
    auto version = version_of_file(*library, real);
    if (!version && !family.has_tables) version = Version{library->major, -1, -1};
    if (!version || std::ranges::count(releases, *version, &LibraryRelease::version) != 0) continue;
    const int noted = noted_cuda(folder);
    const auto [major, minor, patch] = *version;
    releases.push_back(
        {major, minor, patch, folder, noted != 0 ? noted : cuda_of_file(*library, real)});
  }
  return releases;
}

}  // namespace rgpu::libraries

namespace rgpu {

std::vector<LibraryRelease> find_releases(std::string_view family, Search search) {
  using namespace libraries;
  std::vector<LibraryRelease> releases;
  for (const Family& known : kFamilies) {
    if (known.name != family) continue;
    std::vector<fs::path> seen;
    for (const fs::path& folder : folders_of(known, search)) {
      std::error_code error;
      const fs::path real = fs::canonical(folder, error);
      if (error || std::count(seen.begin(), seen.end(), real) != 0) continue;
      seen.push_back(real);
      std::ranges::copy(releases_in(folder, known), std::back_inserter(releases));
    }
  }
  return releases;
}

std::vector<LibraryRelease> find_releases_for(std::string_view family, int cuda) {
  std::vector<LibraryRelease> releases = find_releases(family);
  std::ranges::stable_partition(releases, [&](const auto& release) { return release.fits(cuda); });
  return releases;
}

std::vector<std::filesystem::path> table_folders() {
  std::vector<std::filesystem::path> folders;
  if (const auto store = store_folder(); libraries::is_readable(store)) {
    folders.push_back(store / libraries::kTablesFolder);
  }
  folders.push_back(parts_folder() / "tensorrt/tables");
  return folders;
}

}  // namespace rgpu
