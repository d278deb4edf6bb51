#include "client/loaded_libraries.hpp"

#include <link.h>

#include <climits>
#include <set>
#include <vector>

#include "proto/api/libraries/bridge.h"
#include "proto/api/release.hpp"
#include "proto/base/elf.hpp"
#include "proto/base/number.hpp"

namespace rgpu::client {
namespace {

struct LoadedFile {
  std::string path;
  std::uintptr_t base;

  std::string_view name() const { return std::string_view(path).substr(path.rfind('/') + 1); }
};

std::vector<LoadedFile> loaded_files() {
  std::vector<LoadedFile> files;
  dl_iterate_phdr(
      [](dl_phdr_info* loaded, std::size_t, void* out) noexcept {
        try {
          static_cast<decltype(files)*>(out)->push_back({loaded->dlpi_name, loaded->dlpi_addr});
          return 0;
        } catch (const std::bad_alloc&) {
          return 1;
        }
      },
      &files);
  return files;
}

}  // namespace

// One of ours that was found by a search keeps the path of the file that it replaces.
std::string programs_file(std::string_view start) {
  for (const LoadedFile& file : loaded_files()) {
    if (!file.name().starts_with(start)) continue;
    const char* path = file.path.c_str();
    if (file.path.find("/rgpu/libraries/lib") != std::string::npos) {
      const Elf elf({reinterpret_cast<const char*>(file.base), sizeof(Elf64_Ehdr)});
      const auto entry = file.base + elf.header().e_entry;
      path = reinterpret_cast<const rgpuLibraryFile*>(entry)->replaced;
    }
    std::array<char, PATH_MAX> real{};
    if (realpath(path, real.data()) != nullptr) return real.data();
  }
  return {};
}

int programs_cuda() {
  std::set<int> majors;
  for (const LoadedFile& file : loaded_files()) {
    std::string_view name = file.name();
    const std::size_t at = name.find(".so.");
    if (at == name.npos || !(name.starts_with("libcudart") || name.starts_with("libcublas"))) {
      continue;
    }
    name.remove_prefix(at + 4);
    if (const auto major = take_number(name)) majors.insert(*major);
  }
  return majors.size() == 1 ? *majors.begin() : 0;
}

}  // namespace rgpu::client
