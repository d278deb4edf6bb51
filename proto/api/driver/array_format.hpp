// How the elements of a CUDA array lie in the rows that a copy moves.
#pragma once

#include <algorithm>
#include <cstddef>

#include "proto/api/driver/driver_api.hpp"

namespace rgpu {

struct ArrayFormat {
  enum Encoding {
    kUnknown,
    kUnsigned,
    kSigned,
    kFloat,
    kUnorm,
    kSnorm,
    kUnorm1010102,
    kBlocks,  // an element holds 4 by 4 texels
    kVideo,
  };
  Encoding encoding = kUnknown;
  unsigned channels = 0;
  unsigned bytes = 0;  // of an element; for a planar format, in its first plane
};

// The plain formats take their number of channels from the caller, and the others bring their own.
constexpr ArrayFormat array_format(CUarray_format format, unsigned channels) {
  using F = ArrayFormat;
  auto plain = [channels](F::Encoding encoding, unsigned bytes) {
    const bool exists = channels == 1 || channels == 2 || channels == 4;
    return exists ? F{encoding, channels, channels * bytes} : F{};
  };
  if (format >= CU_AD_FORMAT_UNORM_INT8X1 && format <= CU_AD_FORMAT_SNORM_INT16X4) {
    const unsigned index = format - CU_AD_FORMAT_UNORM_INT8X1;
    const unsigned count = 1U << index % 3;
    return {index < 6 ? F::kUnorm : F::kSnorm, count, count << index / 3 % 2};
  }
  switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_UNSIGNED_INT32:
      return plain(F::kUnsigned, 1U << (format - CU_AD_FORMAT_UNSIGNED_INT8));
    case CU_AD_FORMAT_SIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT32:
      return plain(F::kSigned, 1U << (format - CU_AD_FORMAT_SIGNED_INT8));
    case CU_AD_FORMAT_HALF:
      return plain(F::kFloat, 2);
    case CU_AD_FORMAT_FLOAT:
      return plain(F::kFloat, 4);
    case CU_AD_FORMAT_UNORM_INT_101010_2:
      return {F::kUnorm1010102, 4, 4};
    case CU_AD_FORMAT_BC1_UNORM:
    case CU_AD_FORMAT_BC1_UNORM_SRGB:
      return {F::kBlocks, 4, 8};
    case CU_AD_FORMAT_BC2_UNORM:
    case CU_AD_FORMAT_BC2_UNORM_SRGB:
    case CU_AD_FORMAT_BC3_UNORM:
    case CU_AD_FORMAT_BC3_UNORM_SRGB:
    case CU_AD_FORMAT_BC7_UNORM:
    case CU_AD_FORMAT_BC7_UNORM_SRGB:
      return {F::kBlocks, 4, 16};
    case CU_AD_FORMAT_BC4_UNORM:
    case CU_AD_FORMAT_BC4_SNORM:
      return {F::kBlocks, 1, 8};
    case CU_AD_FORMAT_BC5_UNORM:
    case CU_AD_FORMAT_BC5_SNORM:
      return {F::kBlocks, 2, 16};
    case CU_AD_FORMAT_BC6H_UF16:
    case CU_AD_FORMAT_BC6H_SF16:
      return {F::kBlocks, 3, 16};
    case CU_AD_FORMAT_NV12:
    case CU_AD_FORMAT_NV16:
    case CU_AD_FORMAT_Y444_PLANAR8:
    case CU_AD_FORMAT_YUV444_8bit_SemiPlanar:
      return {F::kVideo, 3, 1};
    case CU_AD_FORMAT_P010:
    case CU_AD_FORMAT_P016:
    case CU_AD_FORMAT_P210:
    case CU_AD_FORMAT_P216:
    case CU_AD_FORMAT_Y444_PLANAR10:
    case CU_AD_FORMAT_YUV444_16bit_SemiPlanar:
      return {F::kVideo, 3, 2};
    case CU_AD_FORMAT_YUY2:
      return {F::kVideo, 2, 2};
    case CU_AD_FORMAT_Y210:
    case CU_AD_FORMAT_Y216:
      return {F::kVideo, 2, 4};
    case CU_AD_FORMAT_AYUV:
    case CU_AD_FORMAT_Y410:
      return {F::kVideo, 4, 4};
    case CU_AD_FORMAT_Y416:
      return {F::kVideo, 4, 8};
    default:
      return {};
  }
}

constexpr ArrayFormat array_format(const CUDA_ARRAY3D_DESCRIPTOR& array) {
  return array_format(array.Format, array.NumChannels);
}

// What a copy can reach of an array: the bytes of a row, the rows of a slice, and the slices.
constexpr CUextent3D array_extent(const CUDA_ARRAY3D_DESCRIPTOR& array) {
  const ArrayFormat format = array_format(array);
  const std::size_t side = format.encoding == ArrayFormat::kBlocks ? 4 : 1;
  return {(array.Width + side - 1) / side * format.bytes,
          std::max<std::size_t>((array.Height + side - 1) / side, 1),
          std::max<std::size_t>(array.Depth, 1)};
}

}  // namespace rgpu
