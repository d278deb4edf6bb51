#include "proto/base/own_tree.hpp"

#include <dlfcn.h>
#include <link.h>

#include <array>
#include <climits>
#include <cstdlib>

namespace rgpu {

std::string own_tree() {
  Dl_info unused{};
  void* found = nullptr;
  dladdr1(reinterpret_cast<void*>(own_tree), &unused, &found, RTLD_DL_LINKMAP);
  const char* library = found != nullptr ? static_cast<link_map*>(found)->l_name : "";
  std::array<char, PATH_MAX> real{};
  if (realpath(*library != '\0' ? library : "/proc/self/exe", real.data()) == nullptr) return {};
  const std::string path = real.data();
  const std::size_t folder = path.rfind('/');
  const std::size_t parent = path.rfind('/', folder - 1);
  const bool is_in_bin = path.compare(parent, folder - parent, "/bin") == 0;
  return path.substr(0, is_in_bin ? parent : path.rfind("/lib/rgpu/"));
}

}  // namespace rgpu
