#include "server/common/places.hpp"

#include <unistd.h>

#include "proto/base/settings.hpp"

namespace rgpu {
namespace {

namespace fs = std::filesystem;

// The XDG specification says to ignore a relative path.
fs::path under(const char* variable, const char* rest) {
  const fs::path base = setting(variable);
  return base.is_absolute() ? base / rest : fs::path();
}

}  // namespace

std::vector<fs::path> library_path() {
  std::vector<fs::path> folders;
  for (const std::string_view folder : split(setting(kLibraryPathVariable), ':')) {
    if (!folder.empty()) folders.push_back(fs::absolute(folder));
  }
  return folders;
}

fs::path store_folder() {
  if (const auto named = setting(kStoreVariable); !named.empty()) return fs::absolute(named);
  if (fs::path folder = under("XDG_DATA_HOME", "rgpu/libraries"); !folder.empty()) return folder;
  return geteuid() == 0 ? "/var/lib/rgpu/libraries" : under("HOME", ".local/share/rgpu/libraries");
}

fs::path cache_folder() {
  if (const auto named = setting(kCacheVariable); !named.empty()) return fs::absolute(named);
  if (fs::path folder = under("XDG_CACHE_HOME", "rgpu"); !folder.empty()) return folder;
  return under("HOME", ".cache/rgpu");
}

std::uint64_t cache_bytes() {
  const std::uint64_t mib = number_setting(kCacheSizeVariable, kMaxCacheMib, kDefaultCacheMib);
  return cache_folder().empty() ? 0 : mib << 20;
}

fs::path parts_folder() {
  const fs::path folder = fs::read_symlink("/proc/self/exe").parent_path();
  return folder.filename() == "bin" ? folder.parent_path() / "lib/rgpu" : folder;
}

}  // namespace rgpu
