// Arrays and mipmapped arrays.
#include <algorithm>
#include <bit>

#include "proto/api/driver/array_format.hpp"
#include "server/simulator/device/arrays/arrays.hpp"
#include "server/simulator/device/arrays/hooks.hpp"
#include "server/simulator/device/graphs/capture.hpp"

using namespace rgpu;
using namespace rgpu::cpu;

namespace {

using Descriptor = CUDA_ARRAY3D_DESCRIPTOR;

constexpr unsigned kHasLayers = CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP;
constexpr unsigned kUnmapped = CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING;

// The table in the manual of cuArray3DCreate. Surfaces are no smaller than textures, but in 1D.
bool has_valid_extent(const Descriptor& array, bool is_mipmapped) {
  auto within = [&](std::size_t width, std::size_t height, std::size_t depth) {
    return array.Width != 0 && array.Width <= width && array.Height <= height &&
           array.Depth <= depth;
  };
  const bool is_surface = (array.Flags & CUDA_ARRAY3D_SURFACE_LDST) != 0;
  const bool is_layered = (array.Flags & CUDA_ARRAY3D_LAYERED) != 0;
  if ((array.Flags & CUDA_ARRAY3D_TEXTURE_GATHER) != 0) {
    return (array.Flags & kHasLayers) == 0 && array.Height != 0 &&
           within(kMaxTextureSide, kMaxTextureSide, 0);
  }
  if ((array.Flags & CUDA_ARRAY3D_CUBEMAP) != 0) {
    return array.Width == array.Height && array.Depth != 0 && array.Depth % 6 == 0 &&
           within(kMaxTextureSide, array.Width, is_layered ? kMaxCubemapLayers : 6);
  }
  if (is_layered) {
    return array.Depth != 0 && within(kMaxTextureSide, kMaxTextureSide, kMaxTextureLayers);
  }
  if (array.Depth != 0) {
    return array.Height != 0 &&
           (within(kMaxTexture3D, kMaxTexture3D, kMaxTexture3D) ||
            (!is_surface && within(kMaxTexture3DAlternate[0], kMaxTexture3DAlternate[1],
                                   kMaxTexture3DAlternate[2])));
  }
  if (is_mipmapped || (is_surface && array.Height == 0))
    return within(kMaxTextureSide, kMaxTextureSide, 0);
  if (array.Height == 0) return within(kMaxTexture1D, 0, 0);
  return within(kMaxTexture2D[0], kMaxTexture2D[1], 0);
}

void check(const Descriptor& array, bool is_mipmapped) {
  const ArrayFormat format = array_format(array);
  const bool is_video = format.encoding == ArrayFormat::kVideo;
  require(format.bytes != 0 && (is_video || format.channels == array.NumChannels) &&
          array.Flags < 2 * CUDA_ARRAY3D_VIDEO_ENCODE_DECODE &&
          (array.Flags & kUnmapped) != kUnmapped && has_valid_extent(array, is_mipmapped));
  require(!is_video || (!is_mipmapped && array.Depth == 0));
  require(array.Height != 0 || (!is_video && format.encoding != ArrayFormat::kBlocks &&
                                (array.Flags & CUDA_ARRAY3D_SPARSE) == 0));
}

std::vector<Descriptor> planes_of(const Descriptor& array) {
  const ArrayFormat format = array_format(array);
  if (format.encoding != ArrayFormat::kVideo || format.channels != 3) return {};
  Descriptor luma = array;
  luma.Format = format.bytes == 1 ? CU_AD_FORMAT_UNSIGNED_INT8 : CU_AD_FORMAT_UNSIGNED_INT16;
  luma.NumChannels = 1;
  Descriptor chroma = luma;
  chroma.NumChannels = 2;
  switch (array.Format) {
    case CU_AD_FORMAT_Y444_PLANAR8:
    case CU_AD_FORMAT_Y444_PLANAR10:
      return {luma, luma, luma};
    case CU_AD_FORMAT_NV12:
    case CU_AD_FORMAT_P010:
    case CU_AD_FORMAT_P016:
      chroma.Height = (array.Height + 1) / 2;
      [[fallthrough]];
    case CU_AD_FORMAT_NV16:
    case CU_AD_FORMAT_P210:
    case CU_AD_FORMAT_P216:
      chroma.Width = (array.Width + 1) / 2;
      [[fallthrough]];
    default:
      return {luma, chroma};
  }
}

std::vector<Descriptor> levels_of(Descriptor level, unsigned wanted) {
  const bool has_layers = (level.Flags & kHasLayers) != 0;
  const std::size_t longest = std::max({level.Width, level.Height, has_layers ? 0 : level.Depth});
  std::vector<Descriptor> levels(std::clamp<std::size_t>(wanted, 1, std::bit_width(longest)));
  for (Descriptor& next : levels) {
    next = level;
    if (level.Width > 1) level.Width /= 2;
    if (level.Height > 1) level.Height /= 2;
    if (level.Depth > 1 && !has_layers) level.Depth /= 2;
  }
  return levels;
}

std::size_t size_of(const Descriptor& array) {
  const CUextent3D extent = array_extent(array);
  return extent.width * extent.height * extent.depth;
}

std::shared_ptr<Array> create(Call& call, const Descriptor& descriptor,
                              const std::vector<Descriptor>& parts) {
  require_safe_from_captures(call);
  auto whole = std::make_shared<Array>();
  whole->context = home_of(call.context());
  whole->descriptor = descriptor;
  whole->size = parts.empty() ? size_of(descriptor) : 0;
  for (const Descriptor& part : parts) whole->size += size_of(part);
  if ((descriptor.Flags & kUnmapped) == 0) {
    whole->region =
        call.driver.memory.allocate(whole->context, Region::kModuleVariable, whole->size);
  }
  std::size_t offset = 0;
  for (const Descriptor& part : parts) {
    whole->parts.push_back(arrays().arrays.add(std::make_shared<Array>(
        Array{whole->context, part, size_of(part), {}, true, whole->region, offset})));
    offset += size_of(part);
  }
  return whole;
}

template <class Table, class Handle>
void destroy(Call& call, Table& table, Handle handle) {
  const auto array = table.at(handle);
  // A level or a plane lasts as long as its whole.
  if (array->is_part) return;
  require_safe_from_captures(call);
  call.synchronize(*array->context);
  require(table.at(handle) == array, CUDA_ERROR_INVALID_HANDLE);
  for (CUarray part : array->parts) arrays().arrays.remove(part);
  if (array->region && !array->pool) call.driver.memory.release(array->region->address);
  table.remove(handle);
}

CUarray part_of(const Array& whole, unsigned index) {
  require(index < whole.parts.size());
  return whole.parts[index];
}

CUDA_ARRAY_MEMORY_REQUIREMENTS requirements_of(Call& call, const Array& array, CUdevice device) {
  call.primary_context(device);
  require(!array.is_part && (array.descriptor.Flags & CUDA_ARRAY3D_DEFERRED_MAPPING) != 0);
  return {ptx::round_up(array.size, kTileBytes), kTileBytes, {}};
}

// The standard tiles of Vulkan and Direct3D, with a mip tail for each layer.
CUDA_ARRAY_SPARSE_PROPERTIES sparse_properties_of(const Array& array) {
  const Descriptor& whole = array.descriptor;
  require(!array.is_part && (whole.Flags & CUDA_ARRAY3D_SPARSE) != 0);
  const ArrayFormat format = array_format(whole);
  const bool has_layers = (whole.Flags & kHasLayers) != 0;
  const unsigned axes = whole.Depth != 0 && !has_layers ? 3 : 2;
  const unsigned bits = std::min(std::countr_zero(kTileBytes / format.bytes), 16);
  const unsigned side = format.encoding == ArrayFormat::kBlocks ? 4 : 1;
  CUDA_ARRAY_SPARSE_PROPERTIES properties{};
  auto& tile = properties.tileExtent;
  tile = {side << (bits + axes - 1) / axes, side << (bits + axes - 2) / axes,
          axes == 3 ? 1U << bits / 3 : 1};
  std::size_t tail = 0;
  for (CUarray handle : array.parts) {
    const Descriptor& level = arrays().arrays.at(handle)->descriptor;
    if (level.Width < tile.width || level.Height < tile.height ||
        (axes == 3 && level.Depth < tile.depth)) {
      tail += size_of(level) / (has_layers ? level.Depth : 1);
    } else {
      ++properties.miptailFirstLevel;
    }
  }
  properties.miptailSize = ptx::round_up(tail, kTileBytes);
  return properties;
}

}  // namespace

Arrays& cpu::arrays() {
  static auto* const instance = new Arrays;
  return *instance;
}

void cpu::release_arrays_of(const Context& context) {
  Arrays& all = arrays();
  all.arrays.remove_all_of(context);
  all.mipmaps.remove_all_of(context);
  std::erase_if(all.objects,
                [&](const auto& entry) { return entry.second.context.get() == &context; });
  std::erase_if(all.references,
                [&](const auto& entry) { return entry->context.get() == &context; });
}

CUresult cuArray3DCreate_v2(CUarray* handle, const Descriptor* descriptor) {
  return api([&](Call& call) {
    call.context();
    require(handle != nullptr && descriptor != nullptr);
    check(*descriptor, false);
    *handle = arrays().arrays.add(create(call, *descriptor, planes_of(*descriptor)));
  });
}

CUresult cuArrayCreate_v2(CUarray* handle, const CUDA_ARRAY_DESCRIPTOR* flat) {
  if (flat == nullptr) return cuArray3DCreate_v2(handle, nullptr);
  const Descriptor descriptor{flat->Width, flat->Height, 0, flat->Format, flat->NumChannels, 0};
  return cuArray3DCreate_v2(handle, &descriptor);
}

CUresult cuArrayDestroy(CUarray handle) {
  return api([&](Call& call) { destroy(call, arrays().arrays, handle); });
}

CUresult cuArray3DGetDescriptor_v2(Descriptor* descriptor, CUarray handle) {
  return api([&](Call&) { out(descriptor) = arrays().arrays.at(handle)->descriptor; });
}

CUresult cuArrayGetDescriptor_v2(CUDA_ARRAY_DESCRIPTOR* flat, CUarray handle) {
  return api([&](Call&) {
    const Descriptor array = arrays().arrays.at(handle)->descriptor;
    require(array.Depth == 0);
    out(flat) = {array.Width, array.Height, array.Format, array.NumChannels};
  });
}

CUresult cuArrayGetPlane(CUarray* plane, CUarray handle, unsigned index) {
  return api([&](Call&) { out(plane) = part_of(*arrays().arrays.at(handle), index); });
}

CUresult cuArrayGetMemoryRequirements(CUDA_ARRAY_MEMORY_REQUIREMENTS* requirements, CUarray handle,
                                      CUdevice device) {
  return api([&](Call& call) {
    out(requirements) = requirements_of(call, *arrays().arrays.at(handle), device);
  });
}

CUresult cuArrayGetSparseProperties(CUDA_ARRAY_SPARSE_PROPERTIES* properties, CUarray handle) {
  return api([&](Call&) { out(properties) = sparse_properties_of(*arrays().arrays.at(handle)); });
}

CUresult cuMipmappedArrayCreate(CUmipmappedArray* handle, const Descriptor* descriptor,
                                unsigned levels) {
  return api([&](Call& call) {
    call.context();
    require(handle != nullptr && descriptor != nullptr);
    check(*descriptor, true);
    *handle = arrays().mipmaps.add(create(call, *descriptor, levels_of(*descriptor, levels)));
  });
}

CUresult cuMipmappedArrayDestroy(CUmipmappedArray handle) {
  return api([&](Call& call) { destroy(call, arrays().mipmaps, handle); });
}

CUresult cuMipmappedArrayGetLevel(CUarray* level, CUmipmappedArray handle, unsigned index) {
  return api([&](Call&) { out(level) = part_of(*arrays().mipmaps.at(handle), index); });
}

CUresult cuMipmappedArrayGetMemoryRequirements(CUDA_ARRAY_MEMORY_REQUIREMENTS* requirements,
                                               CUmipmappedArray handle, CUdevice device) {
  return api([&](Call& call) {
    out(requirements) = requirements_of(call, *arrays().mipmaps.at(handle), device);
  });
}

CUresult cuMipmappedArrayGetSparseProperties(CUDA_ARRAY_SPARSE_PROPERTIES* properties,
                                             CUmipmappedArray handle) {
  return api([&](Call&) { out(properties) = sparse_properties_of(*arrays().mipmaps.at(handle)); });
}

CUresult cuDeviceGetTexture1DLinearMaxWidth(std::size_t* elements, CUarray_format format,
                                            unsigned channels, CUdevice device) {
  return api([&](Call& call) {
    call.primary_context(device);
    require(array_format(format, channels).bytes != 0);
    out(elements) = kMaxTexture1DLinear;
  });
}
