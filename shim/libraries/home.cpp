// cuRAND's host generators and tables need no GPU, and give any amount of host memory. They run in
// the copy of the library that the program would have loaded.

#include <dlfcn.h>

#include <atomic>
#include <set>

#include "proto/base/fd.hpp"
#include "proto/base/text.hpp"
#include "shim/libraries/forward.hpp"

namespace rgpu::shim::libraries {
namespace {

using namespace lib;

struct Home {
  void* library = nullptr;
  std::mutex mutex;
  std::set<std::uint64_t> objects;
};

std::atomic<Home*> the_home;

// By its descriptor's path, in which the audit module sees no name that it replaces. The descriptor
// stays open, or the loader would take a later file with that path for this one.
Home* load(const Request& request) {
  const int file = open(request.file.replaced, O_RDONLY | O_CLOEXEC);
  void* library =
      file >= 0 ? dlopen(text("/proc/self/fd/", file).c_str(), RTLD_LAZY | RTLD_LOCAL) : nullptr;
  if (library == nullptr) {
    if (file >= 0) close(file);
    dlerror();  // the program must not find ours
    throw Failed{Failure::kMissing,
                 text(request.function.name, " runs in the program's own ", request.library().file,
                      ", which cannot be loaded. Install it, and do not use --no-audit")};
  }
  auto made = std::make_unique<Home>();
  made->library = library;
  Home* earlier = nullptr;
  return the_home.compare_exchange_strong(earlier, made.get()) ? made.release() : earlier;
}

bool is_at_home(Home* home, const Request& request) {
  if (home == nullptr || request.function.count == 0) return false;
  if (!request.function.parameters()[0].is_handle()) return false;
  const std::lock_guard lock(home->mutex);
  return home->objects.contains(request.words[0]);
}

}  // namespace

std::optional<std::uint64_t> call_at_home(const Request& request) {
  const lib::Function& function = request.function;
  Home* home = the_home;
  if (function.mode != Mode::kHome && !is_at_home(home, request)) return std::nullopt;
  if (home == nullptr) home = load(request);
  void* address = dlsym(home->library, function.name);
  if (address == nullptr) throw Failed{Failure::kBadArgument};  // it is another library's function

  const Role first = function.parameters()[0].role;
  if (first == Role::kEnded) {
    const std::lock_guard lock(home->mutex);
    home->objects.erase(request.words[0]);
  }
  const std::uint64_t status = invoke(function, address, request.words);
  if (first == Role::kNew && status == 0) {
    const std::lock_guard lock(home->mutex);
    home->objects.insert(*as_handle<std::uint64_t*>(request.words[0]));
  }
  return status;
}

}  // namespace rgpu::shim::libraries
