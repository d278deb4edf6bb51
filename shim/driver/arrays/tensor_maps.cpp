// Tensor maps. The server's driver encodes each one once.

#include <algorithm>

#include "client/memory/coherence.hpp"
#include "generated/arrays/shim_calls.hpp"

namespace rgpu::shim {
namespace {

// The manual asks for this much, which is less than the type's own alignment.
bool is_usable(const CUtensorMap* map) { return map != nullptr && address_of(map) % 64 == 0; }

rgpuTensorMap* as_wire(CUtensorMap* map) { return reinterpret_cast<rgpuTensorMap*>(map); }

template <class T, std::size_t kRoom>
bool take(T (&to)[kRoom], const T* from, std::size_t count) {
  if (count > kRoom || (from == nullptr && count != 0)) return false;
  std::copy_n(from, count, to);
  return true;
}

struct Choices {
  unsigned type, interleave, swizzle, promotion, fill;
};

// `tensor` has what only its kind takes.
CUresult encode(Call& call, CUtensorMap* map, rgpuTensor& tensor, cuuint32_t rank, void* address,
                const cuuint64_t* sizes, const cuuint64_t* strides, const cuuint32_t* steps,
                const Choices& choices) {
  if (!is_usable(map) || !take(tensor.sizes, sizes, rank) ||
      !take(tensor.strides, strides, rank - 1) || !take(tensor.steps, steps, rank)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  tensor.address = address_of(address);
  tensor.rank = rank;
  tensor.type = choices.type;
  tensor.interleave = choices.interleave;
  tensor.swizzle = choices.swizzle;
  tensor.promotion = choices.promotion;
  tensor.fill = choices.fill;
  if (const CUresult result = reach(call, tensor.address, nullptr)) return result;
  return remote::rgpuTensorMapEncode(call, as_wire(map), tensor);
}

rgpuTensor im2col(rgpuTensorKind kind, cuuint32_t channels, cuuint32_t pixels) {
  rgpuTensor tensor{};
  tensor.kind = kind;
  tensor.channels = channels;
  tensor.pixels = pixels;
  return tensor;
}

}  // namespace

CUresult by_hand::cuTensorMapEncodeTiled(
    Call& call, CUtensorMap* tensorMap, CUtensorMapDataType tensorDataType, cuuint32_t tensorRank,
    void* globalAddress, const cuuint64_t* globalDim, const cuuint64_t* globalStrides,
    const cuuint32_t* boxDim, const cuuint32_t* elementStrides, CUtensorMapInterleave interleave,
    CUtensorMapSwizzle swizzle, CUtensorMapL2promotion l2Promotion,
    CUtensorMapFloatOOBfill oobFill) {
  rgpuTensor tensor{};
  if (!take(tensor.box, boxDim, tensorRank)) return CUDA_ERROR_INVALID_VALUE;
  return encode(call, tensorMap, tensor, tensorRank, globalAddress, globalDim, globalStrides,
                elementStrides, {tensorDataType, interleave, swizzle, l2Promotion, oobFill});
}

CUresult by_hand::cuTensorMapEncodeIm2col(
    Call& call, CUtensorMap* tensorMap, CUtensorMapDataType tensorDataType, cuuint32_t tensorRank,
    void* globalAddress, const cuuint64_t* globalDim, const cuuint64_t* globalStrides,
    const int* pixelBoxLowerCorner, const int* pixelBoxUpperCorner, cuuint32_t channelsPerPixel,
    cuuint32_t pixelsPerColumn, const cuuint32_t* elementStrides, CUtensorMapInterleave interleave,
    CUtensorMapSwizzle swizzle, CUtensorMapL2promotion l2Promotion,
    CUtensorMapFloatOOBfill oobFill) {
  rgpuTensor tensor = im2col(RGPU_TENSOR_IM2COL, channelsPerPixel, pixelsPerColumn);
  if (!take(tensor.lower_corner, pixelBoxLowerCorner, tensorRank - 2) ||
      !take(tensor.upper_corner, pixelBoxUpperCorner, tensorRank - 2))
    return CUDA_ERROR_INVALID_VALUE;
  return encode(call, tensorMap, tensor, tensorRank, globalAddress, globalDim, globalStrides,
                elementStrides, {tensorDataType, interleave, swizzle, l2Promotion, oobFill});
}

CUresult by_hand::cuTensorMapEncodeIm2colWide(
    Call& call, CUtensorMap* tensorMap, CUtensorMapDataType tensorDataType, cuuint32_t tensorRank,
    void* globalAddress, const cuuint64_t* globalDim, const cuuint64_t* globalStrides,
    int pixelBoxLowerCornerWidth, int pixelBoxUpperCornerWidth, cuuint32_t channelsPerPixel,
    cuuint32_t pixelsPerColumn, const cuuint32_t* elementStrides, CUtensorMapInterleave interleave,
    CUtensorMapIm2ColWideMode mode, CUtensorMapSwizzle swizzle, CUtensorMapL2promotion l2Promotion,
    CUtensorMapFloatOOBfill oobFill) {
  rgpuTensor tensor = im2col(RGPU_TENSOR_IM2COL_WIDE, channelsPerPixel, pixelsPerColumn);
  tensor.lower_corner[0] = pixelBoxLowerCornerWidth;
  tensor.upper_corner[0] = pixelBoxUpperCornerWidth;
  tensor.mode = mode;
  return encode(call, tensorMap, tensor, tensorRank, globalAddress, globalDim, globalStrides,
                elementStrides, {tensorDataType, interleave, swizzle, l2Promotion, oobFill});
}

CUresult by_hand::cuTensorMapReplaceAddress(Call& call, CUtensorMap* tensorMap,
                                            void* globalAddress) {
  if (!is_usable(tensorMap)) return CUDA_ERROR_INVALID_VALUE;
  if (const CUresult result = reach(call, address_of(globalAddress), nullptr)) return result;
  return remote::rgpuTensorMapReplaceAddress(call, as_wire(tensorMap), address_of(globalAddress));
}

}  // namespace rgpu::shim
