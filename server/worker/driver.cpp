#include "server/worker/driver.hpp"

#include <dlfcn.h>

#include <cstddef>
#include <cstring>
#include <stdexcept>
#include <string_view>

namespace rgpu::worker {
namespace {

// Their first versions have the same signatures, and do in a driver that lacks these.
constexpr std::string_view kAlikeWithoutSuffix[] = {
    "cuCtxPopCurrent_v2",         "cuDeviceGetUuid_v2",    "cuDevicePrimaryCtxRelease_v2",
    "cuDevicePrimaryCtxReset_v2", "cuEventElapsedTime_v2", "cuMemHostRegister_v2",
    "cuStreamWriteValue32_v2"};

// The calling convention lets it stand for any signature.
CUresult missing() { return CUDA_ERROR_NOT_SUPPORTED; }

void* resolve(void* library, const char* name) {
  if (void* found = dlsym(library, name)) return found;
  for (const std::string_view alike : kAlikeWithoutSuffix) {
    if (alike != name) continue;
    const std::string older(alike.substr(0, alike.rfind('_')));
    if (void* found = dlsym(library, older.c_str())) return found;
  }
  return reinterpret_cast<void*>(missing);
}

}  // namespace

Driver::Driver(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw std::runtime_error(dlerror());
  if (dlsym(library, "cuInit") == nullptr) {
    throw std::runtime_error(path + " is not a CUDA driver: it has no cuInit");
  }
#define RGPU_PLACE(name) {#name, offsetof(Driver, name)},
  static constexpr std::pair<const char*, std::size_t> kPlaces[] = {
      RGPU_DRIVER_FUNCTIONS(RGPU_PLACE)};
#undef RGPU_PLACE
  for (const auto& [name, offset] : kPlaces) {
    void* function = resolve(library, name);
    std::memcpy(reinterpret_cast<std::byte*>(this) + offset, &function, sizeof function);
  }
}

}  // namespace rgpu::worker
