#include "shim/runtime/arrays.hpp"

#include "by_hand.hpp"
#include "shim/runtime/contexts.hpp"

namespace rgpu::runtime {
namespace {

struct Row {
  cudaChannelFormatKind kind;
  int bits;           // of the first channel
  unsigned channels;  // 0 if the format takes 1, 2 or 4
  CUarray_format format;
  std::size_t block_bytes = 0;  // if compressed
};

constexpr Row kFormats[] = {
    {cudaChannelFormatKindSigned, 8, 0, CU_AD_FORMAT_SIGNED_INT8},
    {cudaChannelFormatKindSigned, 16, 0, CU_AD_FORMAT_SIGNED_INT16},
    {cudaChannelFormatKindSigned, 32, 0, CU_AD_FORMAT_SIGNED_INT32},
    {cudaChannelFormatKindUnsigned, 8, 0, CU_AD_FORMAT_UNSIGNED_INT8},
    {cudaChannelFormatKindUnsigned, 16, 0, CU_AD_FORMAT_UNSIGNED_INT16},
    {cudaChannelFormatKindUnsigned, 32, 0, CU_AD_FORMAT_UNSIGNED_INT32},
    {cudaChannelFormatKindFloat, 16, 0, CU_AD_FORMAT_HALF},
    {cudaChannelFormatKindFloat, 32, 0, CU_AD_FORMAT_FLOAT},
    {cudaChannelFormatKindNV12, 8, 3, CU_AD_FORMAT_NV12},
    {cudaChannelFormatKindUnsignedNormalized8X1, 8, 1, CU_AD_FORMAT_UNORM_INT8X1},
    {cudaChannelFormatKindUnsignedNormalized8X2, 8, 2, CU_AD_FORMAT_UNORM_INT8X2},
    {cudaChannelFormatKindUnsignedNormalized8X4, 8, 4, CU_AD_FORMAT_UNORM_INT8X4},
    {cudaChannelFormatKindUnsignedNormalized16X1, 16, 1, CU_AD_FORMAT_UNORM_INT16X1},
    {cudaChannelFormatKindUnsignedNormalized16X2, 16, 2, CU_AD_FORMAT_UNORM_INT16X2},
    {cudaChannelFormatKindUnsignedNormalized16X4, 16, 4, CU_AD_FORMAT_UNORM_INT16X4},
    {cudaChannelFormatKindSignedNormalized8X1, 8, 1, CU_AD_FORMAT_SNORM_INT8X1},
    {cudaChannelFormatKindSignedNormalized8X2, 8, 2, CU_AD_FORMAT_SNORM_INT8X2},
    {cudaChannelFormatKindSignedNormalized8X4, 8, 4, CU_AD_FORMAT_SNORM_INT8X4},
    {cudaChannelFormatKindSignedNormalized16X1, 16, 1, CU_AD_FORMAT_SNORM_INT16X1},
    {cudaChannelFormatKindSignedNormalized16X2, 16, 2, CU_AD_FORMAT_SNORM_INT16X2},
    {cudaChannelFormatKindSignedNormalized16X4, 16, 4, CU_AD_FORMAT_SNORM_INT16X4},
    {cudaChannelFormatKindUnsignedNormalized1010102, 10, 4, CU_AD_FORMAT_UNORM_INT_101010_2},
    {cudaChannelFormatKindUnsignedBlockCompressed1, 8, 4, CU_AD_FORMAT_BC1_UNORM, 8},
    {cudaChannelFormatKindUnsignedBlockCompressed1SRGB, 8, 4, CU_AD_FORMAT_BC1_UNORM_SRGB, 8},
    {cudaChannelFormatKindUnsignedBlockCompressed2, 8, 4, CU_AD_FORMAT_BC2_UNORM, 16},
    {cudaChannelFormatKindUnsignedBlockCompressed2SRGB, 8, 4, CU_AD_FORMAT_BC2_UNORM_SRGB, 16},
    {cudaChannelFormatKindUnsignedBlockCompressed3, 8, 4, CU_AD_FORMAT_BC3_UNORM, 16},
    {cudaChannelFormatKindUnsignedBlockCompressed3SRGB, 8, 4, CU_AD_FORMAT_BC3_UNORM_SRGB, 16},
    {cudaChannelFormatKindUnsignedBlockCompressed4, 8, 1, CU_AD_FORMAT_BC4_UNORM, 8},
    {cudaChannelFormatKindSignedBlockCompressed4, 8, 1, CU_AD_FORMAT_BC4_SNORM, 8},
    {cudaChannelFormatKindUnsignedBlockCompressed5, 8, 2, CU_AD_FORMAT_BC5_UNORM, 16},
    {cudaChannelFormatKindSignedBlockCompressed5, 8, 2, CU_AD_FORMAT_BC5_SNORM, 16},
    {cudaChannelFormatKindUnsignedBlockCompressed6H, 16, 3, CU_AD_FORMAT_BC6H_UF16, 16},
    {cudaChannelFormatKindSignedBlockCompressed6H, 16, 3, CU_AD_FORMAT_BC6H_SF16, 16},
    {cudaChannelFormatKindUnsignedBlockCompressed7, 8, 4, CU_AD_FORMAT_BC7_UNORM, 16},
    {cudaChannelFormatKindUnsignedBlockCompressed7SRGB, 8, 4, CU_AD_FORMAT_BC7_UNORM_SRGB, 16},
};

const Row& row_of(CUarray_format format) {
  for (const Row& row : kFormats) {
    if (row.format == format) return row;
  }
  fail(cudaErrorInvalidChannelDescriptor);
}

// The flags have the same values in both APIs.
CUDA_ARRAY3D_DESCRIPTOR descriptor(const cudaChannelFormatDesc* desc, cudaExtent extent,
                                   unsigned flags) {
  const Format format = format_of(given(desc));
  return {extent.width, extent.height, extent.depth, format.format, format.channels, flags};
}

}  // namespace

Format format_of(const cudaChannelFormatDesc& channels) {
  const unsigned count = channels.w != 0 ? 4 : channels.z != 0 ? 3 : channels.y != 0 ? 2 : 1;
  for (const Row& row : kFormats) {
    if (row.kind != channels.f || (row.channels == 0 ? count == 3 : count != row.channels))
      continue;
    const auto [x, y, z, w, kind] = channels_of({row.format, count});
    if (x == channels.x && y == channels.y && z == channels.z && w == channels.w) {
      return {row.format, count};
    }
  }
  fail(cudaErrorInvalidChannelDescriptor);
}

cudaChannelFormatDesc channels_of(Format format) {
  const Row& row = row_of(format.format);
  const auto bits = [&](unsigned channel) { return channel < format.channels ? row.bits : 0; };
  const int last = format.format == CU_AD_FORMAT_UNORM_INT_101010_2 ? 2 : bits(3);
  return {bits(0), bits(1), bits(2), last, row.kind};
}

CUDA_ARRAY3D_DESCRIPTOR describe(CUarray array) {
  require(array != nullptr, cudaErrorInvalidResourceHandle);
  CUDA_ARRAY3D_DESCRIPTOR found{};
  check(cuArray3DGetDescriptor_v2(&found, array));
  return found;
}

std::size_t Block::to_bytes(std::size_t elements) const {
  std::size_t size = 0;
  require(!__builtin_mul_overflow(to_rows(elements), bytes, &size));
  return size;
}

Block block_of(const CUDA_ARRAY3D_DESCRIPTOR& array) {
  if (const std::size_t bytes = row_of(array.Format).block_bytes) return {bytes, 4};
  const auto [x, y, z, w, kind] = channels_of({array.Format, array.NumChannels});
  return {static_cast<std::size_t>(x + y + z + w) / 8, 1};
}

Result by_hand::cudaMalloc3DArray(cudaArray_t* array, const cudaChannelFormatDesc* desc,
                                  cudaExtent extent, unsigned flags) {
  given(array) = nullptr;
  return cuArray3DCreate_v2(reinterpret_cast<CUarray*>(array), at(descriptor(desc, extent, flags)));
}

Result by_hand::cudaMallocArray(cudaArray_t* array, const cudaChannelFormatDesc* desc,
                                std::size_t width, std::size_t height, unsigned flags) {
  require((flags & (cudaArrayLayered | cudaArrayCubemap)) == 0);
  return by_hand::cudaMalloc3DArray(array, desc, {width, height, 0}, flags);
}

Result by_hand::cudaMallocMipmappedArray(cudaMipmappedArray_t* mipmappedArray,
                                         const cudaChannelFormatDesc* desc, cudaExtent extent,
                                         unsigned numLevels, unsigned flags) {
  given(mipmappedArray) = nullptr;
  return cuMipmappedArrayCreate(reinterpret_cast<CUmipmappedArray*>(mipmappedArray),
                                at(descriptor(desc, extent, flags)), numLevels);
}

Result by_hand::cudaFreeArray(cudaArray_t array) {
  return array == nullptr ? CUDA_SUCCESS : cuArrayDestroy(array_of(array));
}

Result by_hand::cudaFreeMipmappedArray(cudaMipmappedArray_t mipmappedArray) {
  if (mipmappedArray == nullptr) return cudaSuccess;
  return cuMipmappedArrayDestroy(reinterpret_cast<CUmipmappedArray>(mipmappedArray));
}

Result by_hand::cudaArrayGetInfo(cudaChannelFormatDesc* desc, cudaExtent* extent, unsigned* flags,
                                 cudaArray_t array) {
  const CUDA_ARRAY3D_DESCRIPTOR found = describe(array_of(array));
  if (desc != nullptr) *desc = channels_of({found.Format, found.NumChannels});
  if (extent != nullptr) *extent = {found.Width, found.Height, found.Depth};
  if (flags != nullptr) *flags = found.Flags;
  return cudaSuccess;
}

Result by_hand::cudaGetChannelDesc(cudaChannelFormatDesc* desc, cudaArray_const_t array) {
  return by_hand::cudaArrayGetInfo(&given(desc), nullptr, nullptr, const_cast<cudaArray_t>(array));
}

Result by_hand::cudaDeviceGetTexture1DLinearMaxWidth(std::size_t* maxWidthInElements,
                                                     const cudaChannelFormatDesc* fmtDesc,
                                                     int device) {
  require_device(device);
  const Format format = format_of(given(fmtDesc));
  return cuDeviceGetTexture1DLinearMaxWidth(maxWidthInElements, format.format, format.channels,
                                            device);
}

}  // namespace rgpu::runtime

cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w, cudaChannelFormatKind f) {
  return {x, y, z, w, f};
}
