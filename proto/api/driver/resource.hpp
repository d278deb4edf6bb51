// CUDA_RESOURCE_DESC and its wire form. Handles cross as they are.
#pragma once

#include "proto/api/driver/tables/arrays.h"
#include "proto/wire/handle_kind.hpp"

namespace rgpu {

inline rgpuResource to_wire(const CUDA_RESOURCE_DESC& resource) {
  const auto& linear = resource.res.linear;
  const auto& rows = resource.res.pitch2D;
  const unsigned type = resource.resType;
  if (type == CU_RESOURCE_TYPE_LINEAR) {
    return {type,
            resource.flags,
            linear.devPtr,
            linear.format,
            linear.numChannels,
            linear.sizeInBytes,
            0,
            0};
  }
  if (type == CU_RESOURCE_TYPE_PITCH2D) {
    return {type,       resource.flags, rows.devPtr,      rows.format, rows.numChannels,
            rows.width, rows.height,    rows.pitchInBytes};
  }
  const HandleId id = type == CU_RESOURCE_TYPE_ARRAY ? id_of(resource.res.array.hArray)
                                                     : id_of(resource.res.mipmap.hMipmappedArray);
  return {type, resource.flags, id, 0, 0, 0, 0, 0};
}

inline CUDA_RESOURCE_DESC from_wire(const rgpuResource& wire) {
  CUDA_RESOURCE_DESC resource{static_cast<CUresourcetype>(wire.type), {.reserved = {}}, wire.flags};
  const auto format = static_cast<CUarray_format>(wire.format);
  if (wire.type == CU_RESOURCE_TYPE_ARRAY) {
    resource.res.array.hArray = as_handle<CUarray>(wire.place);
  } else if (wire.type == CU_RESOURCE_TYPE_MIPMAPPED_ARRAY) {
    resource.res.mipmap.hMipmappedArray = as_handle<CUmipmappedArray>(wire.place);
  } else if (wire.type == CU_RESOURCE_TYPE_LINEAR) {
    resource.res.linear = {wire.place, format, wire.channels, wire.width};
  } else if (wire.type == CU_RESOURCE_TYPE_PITCH2D) {
    resource.res.pitch2D = {wire.place, format, wire.channels, wire.width, wire.height, wire.pitch};
  }
  return resource;
}

}  // namespace rgpu
