// Texture and surface objects. CUDA 13 added reserved words to their descriptions.

#include "by_hand.hpp"
#include "shim/runtime/arrays.hpp"

namespace rgpu::runtime {
namespace {

CUDA_RESOURCE_DESC converted(const cudaResourceDesc& resource) {
  CUDA_RESOURCE_DESC out{};
  out.resType = static_cast<CUresourcetype>(resource.resType);
  if (resource.resType == cudaResourceTypeArray) {
    out.res.array.hArray = array_of(resource.res.array.array);
  } else if (resource.resType == cudaResourceTypeMipmappedArray) {
    out.res.mipmap.hMipmappedArray = reinterpret_cast<CUmipmappedArray>(resource.res.mipmap.mipmap);
  } else if (resource.resType == cudaResourceTypeLinear) {
    const auto& [start, channels, size] = resource.res.linear;
    const Format format = format_of(channels);
    out.res.linear = {address_of(start), format.format, format.channels, size};
  } else {
    require(resource.resType == cudaResourceTypePitch2D);
    const auto& [start, channels, width, height, pitch] = resource.res.pitch2D;
    const Format format = format_of(channels);
    out.res.pitch2D = {address_of(start), format.format, format.channels, width, height, pitch};
  }
  return out;
}

Result get_resource(cudaResourceDesc* resource, decltype(cuTexObjectGetResourceDesc) ask,
                    CUtexObject object) {
  cudaResourceDesc& out = given(resource);
  CUDA_RESOURCE_DESC found{};
  check(ask(&found, object));
  out = {};
  out.resType = static_cast<cudaResourceType>(found.resType);
  if (found.resType == CU_RESOURCE_TYPE_ARRAY) {
    out.res.array.array = reinterpret_cast<cudaArray_t>(found.res.array.hArray);
  } else if (found.resType == CU_RESOURCE_TYPE_MIPMAPPED_ARRAY) {
    out.res.mipmap.mipmap =
        reinterpret_cast<cudaMipmappedArray_t>(found.res.mipmap.hMipmappedArray);
  } else if (found.resType == CU_RESOURCE_TYPE_LINEAR) {
    const auto& [start, format, channels, size] = found.res.linear;
    out.res.linear = {pointer_to(start), channels_of({format, channels}), size};
  } else {
    const auto& [start, format, channels, width, height, pitch] = found.res.pitch2D;
    out.res.pitch2D = {pointer_to(start), channels_of({format, channels}), width, height, pitch};
  }
  return cudaSuccess;
}

cudaChannelFormatDesc channels_in(const CUDA_RESOURCE_DESC& resource) {
  if (resource.resType == CU_RESOURCE_TYPE_LINEAR)
    return channels_of({resource.res.linear.format, 1});
  if (resource.resType == CU_RESOURCE_TYPE_PITCH2D) {
    return channels_of({resource.res.pitch2D.format, 1});
  }
  CUarray array = resource.res.array.hArray;
  if (resource.resType == CU_RESOURCE_TYPE_MIPMAPPED_ARRAY) {
    check(cuMipmappedArrayGetLevel(&array, resource.res.mipmap.hMipmappedArray, 0));
  }
  return channels_of({describe(array).Format, 1});
}

// Only floats can be filtered, and only integers of 8 or 16 bits can be read as floats.
void require_readable(const cudaTextureDesc& texture, const cudaChannelFormatDesc& channels) {
  if (channels.f != cudaChannelFormatKindSigned && channels.f != cudaChannelFormatKindUnsigned) {
    return;
  }
  if (texture.readMode == cudaReadModeElementType) {
    require(texture.filterMode != cudaFilterModeLinear, cudaErrorInvalidFilterSetting);
  } else {
    require(channels.x < 32, cudaErrorInvalidNormSetting);
  }
}

CUDA_TEXTURE_DESC converted(const cudaTextureDesc& texture) {
  const auto flag = [](int condition, unsigned value) { return condition != 0 ? value : 0; };
  CUDA_TEXTURE_DESC out{};
  for (int i = 0; i < 3; ++i) out.addressMode[i] = CUaddress_mode(texture.addressMode[i]);
  for (int i = 0; i < 4; ++i) out.borderColor[i] = texture.borderColor[i];
  out.filterMode = CUfilter_mode(texture.filterMode);
  out.mipmapFilterMode = CUfilter_mode(texture.mipmapFilterMode);
  out.maxAnisotropy = texture.maxAnisotropy;
  out.mipmapLevelBias = texture.mipmapLevelBias;
  out.minMipmapLevelClamp = texture.minMipmapLevelClamp;
  out.maxMipmapLevelClamp = texture.maxMipmapLevelClamp;
  out.flags = flag(texture.readMode == cudaReadModeElementType, CU_TRSF_READ_AS_INTEGER) |
              flag(texture.normalizedCoords, CU_TRSF_NORMALIZED_COORDINATES) |
              flag(texture.sRGB, CU_TRSF_SRGB) |
              flag(texture.disableTrilinearOptimization, CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION) |
              flag(texture.seamlessCubemap, CU_TRSF_SEAMLESS_CUBEMAP);
  return out;
}

template <class To, class From>
To converted_view(const From& view) {
  To out{};
  out.format = static_cast<decltype(out.format)>(view.format);
  out.width = view.width;
  out.height = view.height;
  out.depth = view.depth;
  out.firstMipmapLevel = view.firstMipmapLevel;
  out.lastMipmapLevel = view.lastMipmapLevel;
  out.firstLayer = view.firstLayer;
  out.lastLayer = view.lastLayer;
  return out;
}

}  // namespace

Result by_hand::cudaCreateTextureObject(cudaTextureObject_t* pTexObject,
                                        const cudaResourceDesc* pResDesc,
                                        const cudaTextureDesc* pTexDesc,
                                        const cudaResourceViewDesc* pResViewDesc) {
  const CUDA_RESOURCE_DESC resource = converted(given(pResDesc));
  const CUDA_TEXTURE_DESC texture = converted(given(pTexDesc));
  if (pResViewDesc == nullptr || pResViewDesc->format == cudaResViewFormatNone) {
    require_readable(*pTexDesc, channels_in(resource));
  }
  if (pResViewDesc == nullptr) return cuTexObjectCreate(pTexObject, &resource, &texture, nullptr);
  const auto view = converted_view<CUDA_RESOURCE_VIEW_DESC>(*pResViewDesc);
  return cuTexObjectCreate(pTexObject, &resource, &texture, &view);
}

Result by_hand::cudaGetTextureObjectResourceDesc(cudaResourceDesc* pResDesc,
                                                 cudaTextureObject_t texObject) {
  return get_resource(pResDesc, cuTexObjectGetResourceDesc, texObject);
}

Result by_hand::cudaGetTextureObjectTextureDesc(cudaTextureDesc* pTexDesc,
                                                cudaTextureObject_t texObject) {
  cudaTextureDesc& out = given(pTexDesc);
  CUDA_TEXTURE_DESC found{};
  check(cuTexObjectGetTextureDesc(&found, texObject));
  const auto has = [&](unsigned flag) { return (found.flags & flag) != 0; };
  for (int i = 0; i < 3; ++i) out.addressMode[i] = cudaTextureAddressMode(found.addressMode[i]);
  for (int i = 0; i < 4; ++i) out.borderColor[i] = found.borderColor[i];
  out.filterMode = cudaTextureFilterMode(found.filterMode);
  out.mipmapFilterMode = cudaTextureFilterMode(found.mipmapFilterMode);
  out.maxAnisotropy = found.maxAnisotropy;
  out.mipmapLevelBias = found.mipmapLevelBias;
  out.minMipmapLevelClamp = found.minMipmapLevelClamp;
  out.maxMipmapLevelClamp = found.maxMipmapLevelClamp;
  out.readMode =
      has(CU_TRSF_READ_AS_INTEGER) ? cudaReadModeElementType : cudaReadModeNormalizedFloat;
  out.normalizedCoords = has(CU_TRSF_NORMALIZED_COORDINATES);
  out.sRGB = has(CU_TRSF_SRGB);
  out.disableTrilinearOptimization = has(CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION);
  out.seamlessCubemap = has(CU_TRSF_SEAMLESS_CUBEMAP);
  return cudaSuccess;
}

Result by_hand::cudaGetTextureObjectResourceViewDesc(cudaResourceViewDesc* pResViewDesc,
                                                     cudaTextureObject_t texObject) {
  cudaResourceViewDesc& out = given(pResViewDesc);
  CUDA_RESOURCE_VIEW_DESC found{};
  check(cuTexObjectGetResourceViewDesc(&found, texObject));
  out = converted_view<cudaResourceViewDesc>(found);
  return cudaSuccess;
}

Result by_hand::cudaCreateSurfaceObject(cudaSurfaceObject_t* pSurfObject,
                                        const cudaResourceDesc* pResDesc) {
  return cuSurfObjectCreate(pSurfObject, at(converted(given(pResDesc))));
}

Result by_hand::cudaGetSurfaceObjectResourceDesc(cudaResourceDesc* pResDesc,
                                                 cudaSurfaceObject_t surfObject) {
  return get_resource(pResDesc, cuSurfObjectGetResourceDesc, surfObject);
}

}  // namespace rgpu::runtime
