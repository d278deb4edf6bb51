#include "proto/link/verbs/library.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include "proto/api/release.hpp"
#include "proto/base/own_tree.hpp"
#include "proto/base/settings.hpp"
#include "proto/base/text.hpp"
#include "proto/link/stream.hpp"

namespace rgpu::verbs {
namespace {

template <class Function>
bool resolve(Function*& function, void* handle, const char* name) {
  function = reinterpret_cast<Function*>(dlsym(handle, name));
  return function != nullptr;
}

// deploy/package gives its files and symbols names that no other rdma-core has, so that neither
// meets the other in a program that has both.
std::string private_folder() { return own_tree() + "/lib/rgpu/verbs/"; }
std::string private_library() { return private_folder() + "rg-ibverbs.so.1"; }

// Each registers itself, and libibverbs then has no need to search for one.
void load_private_providers() {
  const std::string folder = private_folder() + "providers/";
  for (const std::string& name : names_in(folder)) {
    if (dlopen((folder + name).c_str(), RTLD_NOW | RTLD_LOCAL) == nullptr) dlerror();
  }
}

Library load() {
  auto failure = [] {
    return LinkError(text("cannot load libibverbs (", dlerror(), "). Install rdma-core's ",
                          "libibverbs and providers (libibverbs1 and ibverbs-providers)"));
  };
  void* handle = dlopen(Library::path().c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) throw failure();
  if (Library::is_private()) load_private_providers();

  Library library;
#define RGPU_RESOLVE(name) \
  if (!resolve(library.name, handle, "ibv_" #name)) throw failure();
  RGPU_VERBS_FUNCTIONS(RGPU_RESOLVE)
#undef RGPU_RESOLVE
  resolve(library.reg_dmabuf_mr, handle, "ibv_reg_dmabuf_mr");

  decltype(&ibv_is_fork_initialized) fork_status = nullptr;
  library.fork_copies_pages =
      resolve(fork_status, handle, "ibv_is_fork_initialized") && fork_status() == IBV_FORK_UNNEEDED;
  if (!library.fork_copies_pages) library.fork_init();
  return library;
}

}  // namespace

std::string Library::path() {
  if (const auto named = setting("RGPU_VERBS_LIBRARY"); !named.empty()) return std::string(named);
  const std::string own = private_library();
  return access(own.c_str(), F_OK) == 0 ? own : "libibverbs.so.1";
}

bool Library::is_private() { return path() == private_library(); }

const Library& Library::get() {
  static const Library library = load();
  return library;
}

}  // namespace rgpu::verbs
