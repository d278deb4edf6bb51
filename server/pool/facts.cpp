#include "server/pool/facts.hpp"

#include <unistd.h>

#include <algorithm>

#include "proto/base/text.hpp"
#include "proto/control/loop.hpp"
#include "server/store/family.hpp"
#include "server/store/releases.hpp"

namespace rgpu::pool {

std::string hostname() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

const std::vector<std::pair<std::string, std::string>>& library_releases() {
  static std::vector<std::pair<std::string, std::string>> releases;
  static control::Clock::time_point stale;
  if (control::Clock::now() < stale) return releases;
  releases.clear();
  for (const libraries::Family& family : libraries::kFamilies) {
    for (const LibraryRelease& found : find_releases(family.name)) {
      const std::pair entry(std::string(family.name),
                            found.minor < 0
                                ? text(found.major)
                                : text(found.major, ".", found.minor, ".", found.patch));
      if (std::ranges::count(releases, entry) == 0) releases.push_back(entry);
    }
  }
  stale = control::Clock::now() + std::chrono::seconds(1);
  return releases;
}

}  // namespace rgpu::pool
