// Texture and surface objects, and how a kernel finds them.
#include "server/simulator/device/arrays/arrays.hpp"
#include "server/simulator/device/arrays/hooks.hpp"

using namespace rgpu::cpu;

namespace {

enum Kind { kTexture, kSurface };

std::uint64_t add(TextureObject object) {
  Arrays& all = arrays();
  std::erase_if(all.objects, [](const auto& entry) {
    return entry.second.last_users && reached(*entry.second.last_users);
  });
  all.objects.emplace(++all.last_object, std::move(object));
  return all.last_object;
}

TextureObject& object_of(Call& call, std::uint64_t handle, Kind kind) {
  const auto context = home_of(call.context());
  const auto found = arrays().objects.find(handle);
  require(found != arrays().objects.end());
  TextureObject& object = found->second;
  require(object.context == context && !object.last_users &&
          object.texture->is_surface == (kind == kSurface));
  return object;
}

CUresult destroy(std::uint64_t handle, Kind kind) {
  return api([&](Call& call) {
    if (handle == 0) return;
    TextureObject& object = object_of(call, handle, kind);
    object.last_users = work_of(*object.context);
    if (object.last_users->empty()) arrays().objects.erase(handle);
  });
}

// Null if its memory has gone since it was bound, which faults only a kernel that uses it.
std::shared_ptr<const ptx::Texture> texture_of(const Reference& reference) try {
  if (!reference.is_bound) return nullptr;
  return reference.is_surface ? make_surface(reference.binding.resource)
                              : make_texture(reference.binding);
} catch (const Failure&) {
  return nullptr;
}

}  // namespace

void rgpu::cpu::connect_textures(ptx::Launch& launch, const std::shared_ptr<Context>& context) {
  std::vector<std::shared_ptr<const ptx::Texture>> bound(launch.program->references.size());
  for (const auto& reference : arrays().references) {
    if (reference->program.lock() == launch.program) {
      bound[reference->index] = texture_of(*reference);
    }
  }
  launch.find_texture = [context = home_of(context), bound = std::move(bound)](
                            std::uint64_t handle) -> std::shared_ptr<const ptx::Texture> {
    if (const std::uint64_t index = handle - ptx::kReferenceWindow; index < bound.size()) {
      return bound[index];
    }
    const std::lock_guard lock(driver().mutex);
    const auto found = arrays().objects.find(handle);
    if (found == arrays().objects.end() || found->second.context != context) return nullptr;
    return found->second.texture;
  };
}

CUresult cuTexObjectCreate(CUtexObject* handle, const CUDA_RESOURCE_DESC* resource,
                           const CUDA_TEXTURE_DESC* sampler, const CUDA_RESOURCE_VIEW_DESC* view) {
  return api([&](Call& call) {
    const auto context = home_of(call.context());
    require(handle != nullptr && resource != nullptr && sampler != nullptr);
    Binding binding{*resource, *sampler};
    if (view != nullptr) binding.view = *view;
    *handle = add({context, binding, make_texture(binding)});
  });
}

CUresult cuTexObjectDestroy(CUtexObject handle) { return destroy(handle, kTexture); }

CUresult cuTexObjectGetResourceDesc(CUDA_RESOURCE_DESC* resource, CUtexObject handle) {
  return api(
      [&](Call& call) { out(resource) = object_of(call, handle, kTexture).binding.resource; });
}

CUresult cuTexObjectGetTextureDesc(CUDA_TEXTURE_DESC* sampler, CUtexObject handle) {
  return api([&](Call& call) { out(sampler) = object_of(call, handle, kTexture).binding.sampler; });
}

CUresult cuTexObjectGetResourceViewDesc(CUDA_RESOURCE_VIEW_DESC* view, CUtexObject handle) {
  return api([&](Call& call) {
    const auto& given = object_of(call, handle, kTexture).binding.view;
    require(given.has_value());
    out(view) = *given;
  });
}

CUresult cuSurfObjectCreate(CUsurfObject* handle, const CUDA_RESOURCE_DESC* resource) {
  return api([&](Call& call) {
    const auto context = home_of(call.context());
    require(handle != nullptr && resource != nullptr);
    *handle = add({context, {*resource}, make_surface(*resource)});
  });
}

CUresult cuSurfObjectDestroy(CUsurfObject handle) { return destroy(handle, kSurface); }

CUresult cuSurfObjectGetResourceDesc(CUDA_RESOURCE_DESC* resource, CUsurfObject handle) {
  return api(
      [&](Call& call) { out(resource) = object_of(call, handle, kSurface).binding.resource; });
}
