#include "server/worker/driver.hpp"

#include <dlfcn.h>

#include <stdexcept>

namespace rgpu::worker {
namespace {

template <class... Parameters>
void resolve(CUresult (*&function)(Parameters...), void* library, const char* name,
             const char* older) {
  void* found = dlsym(library, name);
  if (found == nullptr) found = dlsym(library, older);
  function = reinterpret_cast<CUresult (*)(Parameters...)>(found);
  if (found == nullptr) function = [](Parameters...) { return CUDA_ERROR_NOT_SUPPORTED; };
}

}  // namespace

Driver::Driver(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw std::runtime_error(dlerror());
  if (dlsym(library, "cuInit") == nullptr) {
    throw std::runtime_error(path + " is not a CUDA driver: it has no cuInit");
  }
#define RGPU_RESOLVE(name, older) resolve(name, library, #name, #older);
  RGPU_FORWARDED_FUNCTIONS(RGPU_RESOLVE)
  RGPU_OTHER_FUNCTIONS(RGPU_RESOLVE)
#undef RGPU_RESOLVE
}

}  // namespace rgpu::worker
