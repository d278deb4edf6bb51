#include "client/cli/environment.hpp"

#include <cstdlib>

#include "proto/install_tree.hpp"

namespace rgpu::cli {
namespace {

enum class Place { kFirst, kLast };

void add_to_list(const char* variable, const std::string& entry, Place place) {
  const char* list = getenv(variable);
  const std::string value = list == nullptr || *list == '\0' ? entry
                            : place == Place::kFirst         ? text(entry, ":", list)
                                                             : text(list, ":", entry);
  setenv(variable, value.c_str(), 1);
}

}  // namespace

std::string find_shim() {
  std::string shim = installed(kShimPart);
  if (shim.find_first_of(":;") != std::string::npos) {
    throw std::runtime_error(text("the dynamic loader cannot be given ", shim, ", because it ",
                                  "splits paths at ':' and ';'. Move rgpu to a path without them"));
  }
  return shim;
}

void enter_shim_environment(const std::string& shim) {
  const std::filesystem::path path = shim;

  // For dlopen("libcuda.so"), and for tools that look for the library on disk.
  add_to_list("LD_LIBRARY_PATH", path.parent_path(), Place::kFirst);

  // Last, so that the user's own interposers and sanitizers keep their place. LD_PRELOAD is split
  // at spaces too, so such a path is left for the loader to find.
  const bool has_space = shim.find(' ') != std::string::npos;
  add_to_list("LD_PRELOAD", has_space ? path.filename() : path, Place::kLast);

  // GCC's AddressSanitizer refuses to start after any preloaded library. Later options win.
  add_to_list("ASAN_OPTIONS", "verify_asan_link_order=0", Place::kFirst);
}

}  // namespace rgpu::cli
