#include "server/worker/api/tensorrt/sent_libraries.hpp"

#include <dlfcn.h>

#include "proto/wire/handle_kind.hpp"
#include "server/common/log.hpp"
#include "server/common/settings.hpp"

namespace rgpu::worker {
namespace {

// A library that is linked with TensorRT's others must get this release's, and not the system's.
void load_companions(const TensorRtLibrary& library, std::string_view contents) {
  for (const auto& [name, function] : {std::pair{"libnvinfer_plugin.so", "initLibNvInferPlugins"},
                                       {"onnxparser", "getNvOnnxParserVersion"}}) {
    try {
      if (contents.find(name) != std::string_view::npos) library.function(function);
    } catch (const trt::Refusal&) {
      // If the library does need it, the loader says so.
    }
  }
}

}  // namespace

void SentLibraries::offer(const std::string& path, trt::LibraryUse use,
                          std::optional<Bytes> contents, Buffer& reply) {
  using trt::LibraryState;
  any_was_offered_ = true;
  std::string file;
  try {
    file = find(path.c_str());
  } catch (const trt::Refusal& missing) {
    if (!allows_host_code()) {
      throw trt::Refusal(text(missing.what(), ", or start rgpud with RGPU_TENSORRT_HOST_CODE=1, ",
                              "which lets programs send theirs and run them on the server's CPU"));
    }
    if (!contents) {
      reply.put(LibraryState::kMissing);
      return reply.append(bytes_at(missing.what(), std::strlen(missing.what())));
    }
    store(path, *contents);
    load_companions(library_, as_text(*contents));
    file = find(path.c_str());
  }
  std::unique_lock lock(mutex_);
  const bool was_sent = by_path_.contains(path);
  lock.unlock();

  // With lazy binding, a missing function would end the worker when the plugin calls it.
  if ((!was_sent && use == trt::LibraryUse::kByPath) ||
      dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL) != nullptr) {
    return reply.put(LibraryState::kReady);
  }
  const std::string error = dlerror();
  const std::string needed = error.substr(0, error.find(": cannot open shared object file"));
  if (!was_sent || needed == error) {
    throw trt::Refusal(text("the server cannot load ", path, ": ", error));
  }
  reply.put(LibraryState::kNeedsAnother);
  reply.append(bytes_at(needed.data(), needed.size()));
}

// A library may have several paths, and must be loaded once. All share a folder if their names
// allow, so that $ORIGIN leads from one to another.
void SentLibraries::store(const std::string& path, Bytes contents) {
  const std::lock_guard lock(mutex_);
  if (!folder_) folder_.emplace("");
  const std::pair key{contents.size(), std::hash<std::string_view>()(as_text(contents))};
  if (!by_contents_.contains(key)) {
    std::string name = std::filesystem::path(path).filename();
    if (access(folder_->path_of(name).c_str(), F_OK) == 0) {
      name = text(by_contents_.size(), "/", name);
    }
    folder_->write(name, contents);
    by_contents_[key] = folder_->path_of(name);
    log::info("the program has sent its library ", name, ", of ", contents.size(), " bytes");
  }
  by_path_[path] = by_contents_[key];
}

std::string SentLibraries::find(const char* path) const {
  const std::lock_guard lock(mutex_);
  const auto sent = by_path_.find(path);
  return sent != by_path_.end() ? sent->second : library_.find_file(path);
}

bool SentLibraries::has_creator(const char* name, const char* version, const char* space) const {
  const trt::Class* type = library_.interface().table().find_class("IPluginRegistry");
  void* registry = reinterpret_cast<void* (*)()>(library_.function("getPluginRegistry"))();
  return type != nullptr && registry != nullptr &&
         trt::call_by_name<void*>(*type, registry, "getCreator",
                                  {id_of(name), id_of(version), address_of(space)})
                 .value_or(nullptr) != nullptr;
}

}  // namespace rgpu::worker
