#include "server/worker/api/driver/kernels/used_kernels.hpp"

#include "proto/wire/content.hpp"
#include "server/worker/memory/content_cache.hpp"

namespace rgpu::worker {
namespace {

struct CachedLibraries : Part {
  struct Library {
    Digest image;
    std::vector<std::string> names;  // that need not be added again
  };
  std::mutex mutex;
  std::map<HandleId, Library> by_id;
};

}  // namespace

// A program's own binaries are mostly larger than what it compiles as it runs.
std::optional<Digest> keep_for_its_kernels(Bytes image) {
  constexpr std::size_t kSmallest = 64 << 10;
  const ContentCache cache;
  if (image.size() < kSmallest || image.size() > std::min(kSmallContent, cache.capacity()))
    return std::nullopt;
  const Digest digest = content_digest(image);
  cache.keep(digest, image);
  return digest;
}

// Each takes a little of the device's memory, though this program may never launch it.
std::vector<std::string> note_library(Worker& worker, HandleId library, const Digest& image) {
  constexpr std::size_t kMostKernels = 64;
  std::vector<std::string> names;
  for (std::string& name : ContentCache().used_kernels(image)) {
    if (names.size() < kMostKernels && std::ranges::count(names, name) == 0)
      names.push_back(std::move(name));
  }
  auto& cached = worker.parts.get<CachedLibraries>();
  const std::lock_guard lock(cached.mutex);
  cached.by_id[library] = {image, names};
  return names;
}

void note_used_kernel(Worker& worker, HandleId library, std::string_view name) {
  auto& cached = worker.parts.get<CachedLibraries>();
  const std::lock_guard lock(cached.mutex);
  const auto found = cached.by_id.find(library);
  if (found != cached.by_id.end() && std::ranges::count(found->second.names, name) == 0)
    ContentCache().add_used_kernel(found->second.image, name);
}

void forget_library(Worker& worker, HandleId library) {
  auto& cached = worker.parts.get<CachedLibraries>();
  const std::lock_guard lock(cached.mutex);
  cached.by_id.erase(library);
}

}  // namespace rgpu::worker
