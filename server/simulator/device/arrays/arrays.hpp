// Arrays, and the textures and surfaces that kernels reach them through. Guarded by Driver::mutex.
#pragma once

#include <optional>

#include "server/simulator/device/call.hpp"
#include "server/simulator/device/ptx/texture.hpp"

namespace rgpu::cpu {

inline constexpr std::size_t kTileBytes = 64 * 1024;

// Also a mipmapped array, whose parts are its levels. The parts of a planar array are its planes.
struct Array {
  std::shared_ptr<Context> context;
  CUDA_ARRAY3D_DESCRIPTOR descriptor{};
  std::size_t size = 0;
  std::vector<CUarray> parts;
  bool is_part = false;

  // Rows and slices have no gaps. A sparse array has no region, nor a deferred one until it is
  // mapped.
  std::shared_ptr<Region> region;
  std::size_t offset = 0;
  std::shared_ptr<Physical> pool = {};  // what a deferred array is mapped onto
};

inline constexpr unsigned kSamplerFlags = CU_TRSF_READ_AS_INTEGER | CU_TRSF_NORMALIZED_COORDINATES |
                                          CU_TRSF_SRGB | CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION |
                                          CU_TRSF_SEAMLESS_CUBEMAP;

// What a program says about a texture or a surface.
struct Binding {
  CUDA_RESOURCE_DESC resource{};
  CUDA_TEXTURE_DESC sampler{};
  std::optional<CUDA_RESOURCE_VIEW_DESC> view = {};
};

struct TextureObject {
  std::shared_ptr<Context> context;
  Binding binding;
  std::shared_ptr<const ptx::Texture> texture;
  // Once destroyed, it lasts for the work that was queued by then.
  std::optional<Markers> last_users = {};
};

// A texture or surface reference, of a module or from cuTexRefCreate.
struct Reference {
  std::shared_ptr<Context> context;
  CUmodule module = nullptr;
  std::weak_ptr<const ptx::Program> program;
  std::size_t index = 0;  // in Program::references
  bool is_surface = false;

  Binding binding;
  CUarray_format format = CU_AD_FORMAT_FLOAT;
  unsigned channels = 1;
  bool is_bound = false;
};

struct Arrays {
  Handles<CUarray, Array> arrays;
  Handles<CUmipmappedArray, Array> mipmaps;
  std::map<std::uint64_t, TextureObject> objects;
  std::uint64_t last_object = 0;
  std::vector<std::shared_ptr<Reference>> references;
};

Arrays& arrays();

// What a kernel would see through a binding now. Fails as cuTexObjectCreate does.
std::shared_ptr<const ptx::Texture> make_texture(const Binding& binding);
std::shared_ptr<const ptx::Texture> make_surface(const CUDA_RESOURCE_DESC& resource);

}  // namespace rgpu::cpu
