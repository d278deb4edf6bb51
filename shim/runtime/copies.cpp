// Copies. An empty one succeeds without reaching the driver.

#include <algorithm>
#include <bit>

#include "by_hand.hpp"
#include "shim/runtime/arrays.hpp"
#include "shim/runtime/contexts.hpp"
#include "shim/runtime/copy_shapes.hpp"

namespace rgpu::runtime {
namespace {

bool is_empty(const CUDA_MEMCPY3D& copy) {
  return copy.WidthInBytes == 0 || copy.Height == 0 || copy.Depth == 0;
}

// The unaligned form takes any pitch, as the runtime must.
CUresult copy_rows(const Side& to, const Side& from, std::size_t width, std::size_t height,
                   Order order) {
  const CUDA_MEMCPY3D c = between(to, from, {width, height, 1});
  if (is_empty(c)) return CUDA_SUCCESS;
  for (const Side* side : {&to, &from}) {
    require(side->array != nullptr || width <= side->pitch, cudaErrorInvalidPitchValue);
  }
  const CUDA_MEMCPY2D rows{c.srcXInBytes, c.srcY,          c.srcMemoryType, c.srcHost,
                           c.srcDevice,   c.srcArray,      c.srcPitch,      c.dstXInBytes,
                           c.dstY,        c.dstMemoryType, c.dstHost,       c.dstDevice,
                           c.dstArray,    c.dstPitch,      width,           height};
  return order.issue(cuMemcpy2DUnaligned_v2, cuMemcpy2DUnaligned_v2_ptds, cuMemcpy2DAsync_v2,
                     &rows);
}

// A side of a copy that treats an array as one run of bytes, row after row.
class Run {
 public:
  Run(const Side& start, std::size_t count) : side(start) {
    if (side.array == nullptr) return;
    const CUDA_ARRAY3D_DESCRIPTOR array = describe(side.array);
    const Block block = block_of(array);
    const std::size_t rows = block.to_rows(std::max<std::size_t>(array.Height, 1));
    row = block.to_bytes(array.Width);
    require(side.at.x < row && side.at.y < rows && count <= (rows - side.at.y) * row - side.at.x);
  }

  // The longest piece that is a single row.
  std::size_t reach(std::size_t count) const {
    return row == 0 ? count : std::min(count, row - side.at.x);
  }

  void advance(std::size_t count) {
    if (row == 0) {
      side.pointer = pointer_to(address_of(side.pointer) + count);
    } else {
      side.at = {(side.at.x + count) % row, side.at.y + (side.at.x + count) / row, 0};
    }
  }

  Side side;
  std::size_t row = 0;  // in bytes; 0 if this is not an array
};

Result copy_run(const Side& destination, const Side& source, std::size_t count, Order order) {
  Run to(destination, count);
  Run from(source, count);
  while (count != 0) {
    const std::size_t width = to.reach(from.reach(count));
    const auto is_whole_row = [&](const Run& run) { return run.row == 0 || run.row == width; };
    const std::size_t height = is_whole_row(to) && is_whole_row(from) ? count / width : 1;
    to.side.pitch = from.side.pitch = width;
    check(copy_rows(to.side, from.side, width, height, order));
    to.advance(width * height);
    from.advance(width * height);
    count -= width * height;
  }
  return cudaSuccess;
}

}  // namespace

Result by_hand::cudaMemcpy(void* dst, const void* src, std::size_t count, cudaMemcpyKind kind,
                           Order order) {
  source_type(kind);
  if (count == 0) return cudaSuccess;
  require(dst != nullptr && src != nullptr);
  const CUdeviceptr to = address_of(dst);
  const CUdeviceptr from = address_of(src);
  switch (kind) {
    case cudaMemcpyHostToDevice:
      return order.issue(cuMemcpyHtoD_v2, cuMemcpyHtoD_v2_ptds, cuMemcpyHtoDAsync_v2, to, src,
                         count);
    case cudaMemcpyDeviceToHost:
      return order.issue(cuMemcpyDtoH_v2, cuMemcpyDtoH_v2_ptds, cuMemcpyDtoHAsync_v2, dst, from,
                         count);
    case cudaMemcpyDeviceToDevice:
      return order.issue(cuMemcpyDtoD_v2, cuMemcpyDtoD_v2_ptds, cuMemcpyDtoDAsync_v2, to, from,
                         count);
    default:
      return order.issue(cuMemcpy, cuMemcpy_ptds, cuMemcpyAsync, to, from, count);
  }
}

Result by_hand::cudaMemcpyToSymbol(const void* symbol, const void* src, std::size_t count,
                                   std::size_t offset, cudaMemcpyKind kind, Order order) {
  return by_hand::cudaMemcpy(in_symbol(destination_type(kind), symbol, count, offset), src, count,
                             kind, order);
}

Result by_hand::cudaMemcpyFromSymbol(void* dst, const void* symbol, std::size_t count,
                                     std::size_t offset, cudaMemcpyKind kind, Order order) {
  return by_hand::cudaMemcpy(dst, in_symbol(source_type(kind), symbol, count, offset), count, kind,
                             order);
}

Result by_hand::cudaMemcpyPeer(void* dst, int dstDevice, const void* src, int srcDevice,
                               std::size_t count) {
  CUcontext to = primary_context(dstDevice);
  CUcontext from = primary_context(srcDevice);
  return count == 0 ? CUDA_SUCCESS
                    : cuMemcpyPeer(address_of(dst), to, address_of(src), from, count);
}

Result by_hand::cudaMemcpyPeerAsync(void* dst, int dstDevice, const void* src, int srcDevice,
                                    std::size_t count, cudaStream_t stream) {
  CUcontext to = primary_context(dstDevice);
  CUcontext from = primary_context(srcDevice);
  if (count == 0) return cudaSuccess;
  return cuMemcpyPeerAsync(address_of(dst), to, address_of(src), from, count, stream);
}

Result by_hand::cudaMemcpy2D(void* dst, std::size_t dpitch, const void* src, std::size_t spitch,
                             std::size_t width, std::size_t height, cudaMemcpyKind kind,
                             Order order) {
  return copy_rows({destination_type(kind), dst, dpitch}, {source_type(kind), src, spitch}, width,
                   height, order);
}

Result by_hand::cudaMemcpy2DToArray(cudaArray_t dst, std::size_t wOffset, std::size_t hOffset,
                                    const void* src, std::size_t spitch, std::size_t width,
                                    std::size_t height, cudaMemcpyKind kind, Order order) {
  return copy_rows(in_array(destination_type(kind), dst, {wOffset, hOffset, 0}),
                   {source_type(kind), src, spitch}, width, height, order);
}

Result by_hand::cudaMemcpy2DFromArray(void* dst, std::size_t dpitch, cudaArray_const_t src,
                                      std::size_t wOffset, std::size_t hOffset, std::size_t width,
                                      std::size_t height, cudaMemcpyKind kind, Order order) {
  return copy_rows({destination_type(kind), dst, dpitch},
                   in_array(source_type(kind), src, {wOffset, hOffset, 0}), width, height, order);
}

Result by_hand::cudaMemcpy2DArrayToArray(cudaArray_t dst, std::size_t wOffsetDst,
                                         std::size_t hOffsetDst, cudaArray_const_t src,
                                         std::size_t wOffsetSrc, std::size_t hOffsetSrc,
                                         std::size_t width, std::size_t height, cudaMemcpyKind kind,
                                         Order order) {
  return copy_rows(in_array(destination_type(kind), dst, {wOffsetDst, hOffsetDst, 0}),
                   in_array(source_type(kind), src, {wOffsetSrc, hOffsetSrc, 0}), width, height,
                   order);
}

Result by_hand::cudaMemcpyToArray(cudaArray_t dst, std::size_t wOffset, std::size_t hOffset,
                                  const void* src, std::size_t count, cudaMemcpyKind kind,
                                  Order order) {
  return copy_run(in_array(destination_type(kind), dst, {wOffset, hOffset, 0}),
                  {source_type(kind), src}, count, order);
}

Result by_hand::cudaMemcpyFromArray(void* dst, cudaArray_const_t src, std::size_t wOffset,
                                    std::size_t hOffset, std::size_t count, cudaMemcpyKind kind,
                                    Order order) {
  return copy_run({destination_type(kind), dst},
                  in_array(source_type(kind), src, {wOffset, hOffset, 0}), count, order);
}

Result by_hand::cudaMemcpyArrayToArray(cudaArray_t dst, std::size_t wOffsetDst,
                                       std::size_t hOffsetDst, cudaArray_const_t src,
                                       std::size_t wOffsetSrc, std::size_t hOffsetSrc,
                                       std::size_t count, cudaMemcpyKind kind, Order order) {
  return copy_run(in_array(destination_type(kind), dst, {wOffsetDst, hOffsetDst, 0}),
                  in_array(source_type(kind), src, {wOffsetSrc, hOffsetSrc, 0}), count, order);
}

Result by_hand::cudaMemcpy3D(const cudaMemcpy3DParms* p, Order order) {
  const CUDA_MEMCPY3D copy = box(p);
  if (is_empty(copy)) return cudaSuccess;
  return order.issue(cuMemcpy3D_v2, cuMemcpy3D_v2_ptds, cuMemcpy3DAsync_v2, &copy);
}

// The driver's peer form has the contexts where the plain form has reserved pointers.
Result by_hand::cudaMemcpy3DPeer(const cudaMemcpy3DPeerParms* p, Order order) {
  require(p != nullptr);
  const CUDA_MEMCPY3D plain =
      box(at<cudaMemcpy3DParms>({p->srcArray, p->srcPos, p->srcPtr, p->dstArray, p->dstPos,
                                 p->dstPtr, p->extent, cudaMemcpyDeviceToDevice}));
  auto copy = std::bit_cast<CUDA_MEMCPY3D_PEER>(plain);
  copy.srcContext = primary_context(p->srcDevice);
  copy.dstContext = primary_context(p->dstDevice);
  if (is_empty(plain)) return cudaSuccess;
  return order.issue(cuMemcpy3DPeer, cuMemcpy3DPeer_ptds, cuMemcpy3DPeerAsync, &copy);
}

}  // namespace rgpu::runtime
