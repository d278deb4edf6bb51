// Checks what a program binds to a texture or a surface, and finds its texels.
#include "proto/base/say.hpp"
#include "server/simulator/device/arrays/arrays.hpp"

namespace rgpu::cpu {
namespace {

using ptx::Texture;

bool within(std::size_t value, std::size_t limit) { return value != 0 && value <= limit; }

[[noreturn]] void refuse_format() {
  say_once(
      "the CPU device cannot sample block-compressed or video formats; run the program on a server "
      "with a GPU");
  throw Failure{CUDA_ERROR_NOT_SUPPORTED};
}

void add_level(Texture& texture, const Array& array) {
  require(array.region && array.parts.empty());
  const CUextent3D extent = array_extent(array.descriptor);
  texture.format = array_format(array.descriptor);
  texture.array_flags = array.descriptor.Flags;
  texture.owner = array.region;
  texture.levels.push_back({array.region->bytes + array.offset,
                            {extent.width / texture.format.bytes, extent.height, extent.depth},
                            extent.width});
}

// `Linear` is one of the two members of CUDA_RESOURCE_DESC that name device memory.
template <class Linear>
void add_memory(Texture& texture, const Linear& linear, std::size_t width, std::size_t height,
                std::size_t pitch) {
  const auto region = driver().memory.find(linear.devPtr);
  require(region && linear.devPtr % kAllocationUnit == 0 &&
          region->holds(linear.devPtr, pitch * (height - 1) + width * texture.format.bytes));
  texture.owner = region;
  texture.levels.push_back({region->at(linear.devPtr), {width, height, 1}, pitch});
}

void add_resource(Texture& texture, const CUDA_RESOURCE_DESC& resource) {
  require(resource.flags == 0);
  if (resource.resType == CU_RESOURCE_TYPE_ARRAY) {
    add_level(texture, *arrays().arrays.at(resource.res.array.hArray));
  } else if (resource.resType == CU_RESOURCE_TYPE_MIPMAPPED_ARRAY) {
    for (CUarray level : arrays().mipmaps.at(resource.res.mipmap.hMipmappedArray)->parts) {
      add_level(texture, *arrays().arrays.at(level));
    }
  } else if (resource.resType == CU_RESOURCE_TYPE_LINEAR) {
    const auto& linear = resource.res.linear;
    texture.format = array_format(linear.format, linear.numChannels);
    texture.is_buffer = true;
    require(texture.format.bytes != 0);
    const std::size_t width = linear.sizeInBytes / texture.format.bytes;
    require(within(width, kMaxTexture1DLinear));
    add_memory(texture, linear, width, 1, 0);
  } else {
    const auto& rows = resource.res.pitch2D;
    require(resource.resType == CU_RESOURCE_TYPE_PITCH2D);
    texture.format = array_format(rows.format, rows.numChannels);
    require(texture.format.bytes != 0 && within(rows.width, kMaxTexture2DLinear[0]) &&
            within(rows.height, kMaxTexture2DLinear[1]) &&
            within(rows.pitchInBytes, kMaxTexture2DLinear[2]) && rows.pitchInBytes % 32 == 0 &&
            rows.pitchInBytes >= rows.width * texture.format.bytes);
    add_memory(texture, rows, rows.width, rows.height, rows.pitchInBytes);
  }
}

void reinterpret(Texture& texture, CUresourceViewFormat view) {
  constexpr std::array kFormats{CU_AD_FORMAT_UNSIGNED_INT8,  CU_AD_FORMAT_SIGNED_INT8,
                                CU_AD_FORMAT_UNSIGNED_INT16, CU_AD_FORMAT_SIGNED_INT16,
                                CU_AD_FORMAT_UNSIGNED_INT32, CU_AD_FORMAT_SIGNED_INT32,
                                CU_AD_FORMAT_HALF,           CU_AD_FORMAT_FLOAT};
  const unsigned index = view - CU_RES_VIEW_FORMAT_UINT_1X8;
  require(index < CU_RES_VIEW_FORMAT_UNSIGNED_BC7);
  if (index / 3 >= kFormats.size()) refuse_format();
  const ArrayFormat format = array_format(kFormats[index / 3], 1U << index % 3);
  require(format.bytes == texture.format.bytes);
  texture.format = format;
}

void narrow(Texture& texture, const CUDA_RESOURCE_VIEW_DESC& view) {
  if (view.format != CU_RES_VIEW_FORMAT_NONE) reinterpret(texture, view.format);
  auto& levels = texture.levels;
  const auto [width, height, depth] = levels.front().size;
  const std::size_t faces = (texture.array_flags & CUDA_ARRAY3D_CUBEMAP) != 0 ? 6 : 1;
  const bool is_layered = (texture.array_flags & CUDA_ARRAY3D_LAYERED) != 0;
  require(view.width == width && std::max<std::size_t>(view.height, 1) == height &&
          std::max<std::size_t>(view.depth, 1) == depth &&
          view.firstMipmapLevel <= view.lastMipmapLevel && view.lastMipmapLevel < levels.size() &&
          view.firstLayer <= view.lastLayer && view.lastLayer < (is_layered ? depth / faces : 1));
  levels.resize(view.lastMipmapLevel + 1);
  levels.erase(levels.begin(), levels.begin() + view.firstMipmapLevel);
  if (!is_layered) return;
  for (ptx::Level& level : levels) {
    level.bytes = level.row(0, view.firstLayer * faces);
    level.size[2] = (view.lastLayer - view.firstLayer + 1) * faces;
  }
}

}  // namespace

std::shared_ptr<const Texture> make_texture(const Binding& binding) {
  auto texture = std::make_shared<Texture>();
  add_resource(*texture, binding.resource);
  CUDA_TEXTURE_DESC& sampler = texture->sampler = binding.sampler;
  for (const unsigned mode : sampler.addressMode) require(mode <= CU_TR_ADDRESS_MODE_BORDER);
  for (const unsigned mode : {sampler.filterMode, sampler.mipmapFilterMode}) {
    require(mode <= CU_TR_FILTER_MODE_LINEAR);
  }
  require((sampler.flags & ~kSamplerFlags) == 0 &&
          ((sampler.flags & CU_TRSF_SEAMLESS_CUBEMAP) == 0 ||
           (texture->array_flags & CUDA_ARRAY3D_CUBEMAP) != 0));
  if (binding.resource.resType == CU_RESOURCE_TYPE_MIPMAPPED_ARRAY) {
    sampler.flags |= CU_TRSF_NORMALIZED_COORDINATES;
  }
  if (texture->format.encoding >= ArrayFormat::kBlocks) refuse_format();
  if (binding.view) {
    require(binding.resource.resType <= CU_RESOURCE_TYPE_MIPMAPPED_ARRAY);
    narrow(*texture, *binding.view);
  }
  return texture;
}

// Arrays without CUDA_ARRAY3D_SURFACE_LDST pass: only references are documented to need it.
std::shared_ptr<const Texture> make_surface(const CUDA_RESOURCE_DESC& resource) {
  require(resource.resType == CU_RESOURCE_TYPE_ARRAY);
  auto surface = std::make_shared<Texture>();
  add_resource(*surface, resource);
  surface->is_surface = true;
  return surface;
}

}  // namespace rgpu::cpu
