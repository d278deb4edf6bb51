#include "shim/driver/old_runtime/driver_check.hpp"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>
#include <unwind.h>

#include <array>
#include <climits>

#include "client/call/deferred_errors.hpp"
#include "client/call/surfaces.hpp"
#include "client/embedded_runtime.hpp"
#include "proto/api/driver/errors.hpp"
#include "proto/base/say.hpp"
#include "proto/base/text.hpp"

namespace rgpu::shim::old_runtime {
namespace {

const link_map* file_at(const void* address) {
  Dl_info unused{};
  void* file = nullptr;
  return dladdr1(address, &unused, &file, RTLD_DL_LINKMAP) != 0 ? static_cast<link_map*>(file)
                                                                : nullptr;
}

// The nearest file up the stack that is not this one.
const link_map* calling_file() {
  const link_map* found = nullptr;
  auto look = [](_Unwind_Context* frame, void* result) {
    const link_map* file = file_at(reinterpret_cast<void*>(_Unwind_GetIP(frame)));
    if (file == file_at(kWorkingVersions)) return _URC_NO_REASON;
    *static_cast<const link_map**>(result) = file;
    return _URC_END_OF_STACK;
  };
  _Unwind_Backtrace(look, &found);
  return found;
}

std::string path_of(const link_map* file) {
  if (file == nullptr) return "this program";
  if (*file->l_name != '\0') return file->l_name;
  std::array<char, PATH_MAX> path{};
  return readlink("/proc/self/exe", path.data(), path.size() - 1) > 0 ? path.data()
                                                                      : "this program";
}

// A shared runtime's symbols have its soname as their version, under whatever name it is kept.
bool is_shared_runtime(const link_map* file, const char* soname) {
  if (file == nullptr || *file->l_name == '\0') return false;
  void* library = dlopen(file->l_name, RTLD_LAZY | RTLD_NOLOAD);
  auto has = [&](const char* version) {
    return library != nullptr && file_at(dlvsym(library, "cudaMalloc", version)) == file;
  };
  const bool is_one = has(soname) && !has("none");  // a symbol without a version matches any
  if (library != nullptr) dlclose(library);
  dlerror();  // the program must not find ours
  return is_one;
}

std::string explanation(const link_map* file) {
  constexpr const char* kCause = ", which runs only on NVIDIA's own driver";
  const std::string path = path_of(file);
  const std::string_view name = std::string_view(path).substr(path.rfind('/') + 1);
  if (is_shared_runtime(file, "libcudart.so.11.0")) {
    return text(path, " is NVIDIA's CUDA runtime of a release from 11.2 to 11.8", kCause,
                ", and rgpu does not replace those yet. ", kWorkingVersions);
  }
  if (is_shared_runtime(file, "libcudart.so.12") || is_shared_runtime(file, "libcudart.so.13")) {
    return text(path, " is NVIDIA's CUDA runtime", kCause, ", and was loaded in place of rgpu's. ",
                "Use `rgpu run` without --no-audit, and keep LD_AUDIT in the environment");
  }
  if (name.starts_with("libcudart")) {
    return text(path, " is NVIDIA's CUDA runtime", kCause,
                ", and rgpu does not replace this release yet. ", kWorkingVersions);
  }
  return text(path, " has NVIDIA's CUDA runtime (11.2 or later) linked in statically", kCause, ". ",
              remedy_for_embedded(path));
}

}  // namespace

// The id is normally a constant in the runtime's own file, even if an interposer makes the call.
void note_driver_check(const void* id) {
  const link_map* file = file_at(id);
  if (file == nullptr) file = calling_file();
  say_once(explanation(file));
  const std::string path = path_of(file);
  if (is_exempt(path)) return;
  // The runtime asks only once, and fails every later call by itself. So no reset ends this.
  DeferredErrors::fail_every_context(
      text("launches and waits now give ", error_name(kDeferredError), ", because work of ", path,
           " may be missing. If that file checks each status of its runtime, set ", kExemptVariable,
           "=", path.substr(path.rfind('/') + 1)));
}

void explain_unknown_table(const void* id) {
  const link_map* file = file_at(id);
  const std::string path = path_of(file != nullptr ? file : calling_file());
  if (const std::string_view remedy = remedy_for_unserved(path); !remedy.empty()) {
    say_once(text(path, " needs private parts of NVIDIA's own driver. ", remedy));
  }
}

}  // namespace rgpu::shim::old_runtime
