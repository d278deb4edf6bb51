#include "proto/link/verbs/library.hpp"

#include <dlfcn.h>

#include "proto/link/stream.hpp"
#include "proto/settings.hpp"
#include "proto/text.hpp"

namespace rgpu::verbs {
namespace {

template <class Function>
bool resolve(Function*& function, void* handle, const char* name) {
  function = reinterpret_cast<Function*>(dlsym(handle, name));
  return function != nullptr;
}

Library load() {
  const std::string named(setting("RGPU_VERBS_LIBRARY"));
  const char* path = named.empty() ? "libibverbs.so.1" : named.c_str();
  auto failure = [] {
    return LinkError(text("cannot load libibverbs (", dlerror(), "). Install rdma-core's ",
                          "libibverbs and providers (libibverbs1 and ibverbs-providers)"));
  };
  void* handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) throw failure();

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

const Library& Library::get() {
  static const Library library = load();
  return library;
}

}  // namespace rgpu::verbs
