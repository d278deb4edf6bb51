#include "server/worker/api/tensorrt/standing_plugins.hpp"

#include <dlfcn.h>

#include <set>

#include "proto/wire/handle_kind.hpp"
#include "server/common/log.hpp"

namespace rgpu::worker {
namespace {

using CreatorList = void* const*(std::int32_t* count);

// Null if only a library that this one is linked with has such a function.
CreatorList* creator_list_of(void* library) {
  void* own = nullptr;
  dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&own));
  for (const char* name : {"getCreators", "getPluginCreators"}) {
    void* function = dlsym(library, name);
    Dl_info ignored{};
    void* definer = nullptr;
    if (dladdr1(function, &ignored, &definer, RTLD_DL_LINKMAP) != 0 && definer == own) {
      return reinterpret_cast<CreatorList*>(function);
    }
  }
  return nullptr;
}

std::filesystem::path real_file(const std::filesystem::path& path) {
  std::error_code broken;
  std::filesystem::path real = canonical(path, broken);
  return broken ? path : real;
}

}  // namespace

void StandingPlugins::load() {
  std::set<std::filesystem::path> files;  // a library may have several names
  for (const std::filesystem::path& file : library_.plugin_files()) {
    if (!files.insert(real_file(file)).second) continue;
    try {
      load(file);
    } catch (const trt::Refusal& refusal) {
      log::warn(failures_.emplace_back(text("the server's plugin library ", file.string(),
                                            " is left out: ", refusal.what(),
                                            ". Mend or remove it there")));
    }
  }
}

void StandingPlugins::load(const std::filesystem::path& file) {
  registry_type_ = library_.interface().table().find_class("IPluginRegistry");
  registry_ = reinterpret_cast<void* (*)()>(library_.function("getPluginRegistry"))();
  if (registry_type_ == nullptr || registry_ == nullptr) {
    throw trt::Refusal("TensorRT has no plugin registry");
  }
  const std::int32_t before = count_creators();
  // With lazy binding, a missing function would end the worker when the plugin calls it.
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw trt::Refusal(dlerror());
  CreatorList* list = creator_list_of(library);
  if (list == nullptr) return;

  // Some register their creators as they load, and list them too.
  if (const std::int32_t added = count_creators() - before; added > 0) {
    std::int32_t listed = 0;
    list(&listed);
    if (added >= listed) return;
  }
  void* handle = trt::call_by_name<void*>(*registry_type_, registry_, "loadLibrary",
                                          {address_of(file.c_str())})
                     .value_or(nullptr);
  if (handle == nullptr) {
    throw trt::Refusal(
        "IPluginRegistry::loadLibrary failed, as it does if another library has registered one of "
        "its creators, or if it lacks setLoggerFinder");
  }
  handles_.emplace(real_file(file), handle);
}

std::int32_t StandingPlugins::count_creators() const {
  std::int32_t count = 0;
  trt::call_by_name<void*>(*registry_type_, registry_, "getAllCreators", {address_of(&count)});
  return count;
}

bool StandingPlugins::claim(const trt::Plan& plan, void* receiver, trt::Frame& frame) {
  if (receiver != registry_ || plan.method.name != "loadLibrary") return false;
  const char* path = frame.get<const char*>(plan.parameters.at(0).place);
  const std::lock_guard lock(mutex_);
  const auto loaded = handles_.extract(real_file(path != nullptr ? path : ""));
  if (loaded) frame.set_result(plan.method.result_place, static_cast<void*>(&loaded.mapped()));
  return !loaded.empty();
}

}  // namespace rgpu::worker
