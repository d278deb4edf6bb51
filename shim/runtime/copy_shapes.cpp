#include "shim/runtime/copy_shapes.hpp"

#include "shim/runtime/arrays.hpp"
#include "shim/runtime/registry.hpp"

namespace rgpu::runtime {
namespace {

CUmemorytype type_of(cudaMemcpyKind kind, cudaMemcpyKind host_and_device) {
  require(kind >= cudaMemcpyHostToHost && kind <= cudaMemcpyDefault,
          cudaErrorInvalidMemcpyDirection);
  if (kind == cudaMemcpyDefault) return CU_MEMORYTYPE_UNIFIED;
  const bool on_host = kind == cudaMemcpyHostToHost || kind == host_and_device;
  return on_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
}

Block block_or_byte(CUarray array) {
  return array != nullptr ? block_of(describe(array)) : Block{};
}

// A position counts elements in an array, and bytes elsewhere.
Side side_of(CUmemorytype type, cudaArray_t array, Block block, const cudaPitchedPtr& memory,
             cudaPos at, cudaExtent extent) {
  require((array == nullptr) != (memory.ptr == nullptr));
  if (array != nullptr) {
    return in_array(type, array, {block.to_bytes(at.x), block.to_rows(at.y), at.z});
  }
  // A single row needs no pitch, and a single slice no height.
  Side side{type, memory.ptr, memory.pitch, memory.ysize, nullptr, at};
  if (extent.depth <= 1 && at.z == 0) {
    if (side.rows < at.y + extent.height) side.rows = at.y + extent.height;
    if (extent.height <= 1 && at.y == 0 && side.pitch < at.x + extent.width) {
      side.pitch = at.x + extent.width;
    }
  }
  require(extent.width <= side.pitch, cudaErrorInvalidPitchValue);
  return side;
}

cudaMemcpyKind kind_of(CUmemorytype to, CUmemorytype from) {
  if (to == CU_MEMORYTYPE_UNIFIED || from == CU_MEMORYTYPE_UNIFIED) return cudaMemcpyDefault;
  if (from == CU_MEMORYTYPE_HOST) {
    return to == CU_MEMORYTYPE_HOST ? cudaMemcpyHostToHost : cudaMemcpyHostToDevice;
  }
  return to == CU_MEMORYTYPE_HOST ? cudaMemcpyDeviceToHost : cudaMemcpyDeviceToDevice;
}

}  // namespace

CUmemorytype source_type(cudaMemcpyKind kind) { return type_of(kind, cudaMemcpyHostToDevice); }
CUmemorytype destination_type(cudaMemcpyKind kind) { return type_of(kind, cudaMemcpyDeviceToHost); }

Side in_array(CUmemorytype type, cudaArray_const_t array, cudaPos at) {
  require(type != CU_MEMORYTYPE_HOST, cudaErrorInvalidMemcpyDirection);
  require(array != nullptr, cudaErrorInvalidResourceHandle);
  return {.type = CU_MEMORYTYPE_ARRAY, .array = array_of(array), .at = at};
}

CUDA_MEMCPY3D between(const Side& to, const Side& from, cudaExtent extent) {
  const auto host = [](const Side& side) {
    return side.type == CU_MEMORYTYPE_HOST ? const_cast<void*>(side.pointer) : nullptr;
  };
  const auto device = [](const Side& side) {
    return side.type == CU_MEMORYTYPE_HOST ? 0 : address_of(side.pointer);
  };
  return {.srcXInBytes = from.at.x,
          .srcY = from.at.y,
          .srcZ = from.at.z,
          .srcLOD = 0,
          .srcMemoryType = from.type,
          .srcHost = host(from),
          .srcDevice = device(from),
          .srcArray = from.array,
          .reserved0 = nullptr,
          .srcPitch = from.pitch,
          .srcHeight = from.rows,
          .dstXInBytes = to.at.x,
          .dstY = to.at.y,
          .dstZ = to.at.z,
          .dstLOD = 0,
          .dstMemoryType = to.type,
          .dstHost = host(to),
          .dstDevice = device(to),
          .dstArray = to.array,
          .reserved1 = nullptr,
          .dstPitch = to.pitch,
          .dstHeight = to.rows,
          .WidthInBytes = extent.width,
          .Height = extent.height,
          .Depth = extent.depth};
}

CUDA_MEMCPY3D line(void* dst, const void* src, std::size_t count, cudaMemcpyKind kind) {
  return between({destination_type(kind), dst, count, 1}, {source_type(kind), src, count, 1},
                 {count, 1, 1});
}

// The extent counts elements if either side is an array.
CUDA_MEMCPY3D box(const cudaMemcpy3DParms* copy) {
  const cudaMemcpy3DParms& p = given(copy);
  const Block from = block_or_byte(array_of(p.srcArray));
  const Block to = block_or_byte(array_of(p.dstArray));
  require(p.srcArray == nullptr || p.dstArray == nullptr || from.bytes == to.bytes);
  const Block block = p.srcArray != nullptr ? from : to;
  const cudaExtent extent{block.to_bytes(p.extent.width), block.to_rows(p.extent.height),
                          p.extent.depth};
  return between(side_of(destination_type(p.kind), p.dstArray, to, p.dstPtr, p.dstPos, extent),
                 side_of(source_type(p.kind), p.srcArray, from, p.srcPtr, p.srcPos, extent),
                 extent);
}

cudaMemcpy3DParms parameters_of(const CUDA_MEMCPY3D& copy) {
  const auto array = [](CUmemorytype type, CUarray handle) {
    return type == CU_MEMORYTYPE_ARRAY ? reinterpret_cast<cudaArray_t>(handle) : nullptr;
  };
  const auto memory = [&](CUmemorytype type, const void* host, CUdeviceptr device,
                          std::size_t pitch, std::size_t rows) {
    if (type == CU_MEMORYTYPE_ARRAY) return cudaPitchedPtr{};
    void* start = type == CU_MEMORYTYPE_HOST ? const_cast<void*>(host) : pointer_to(device);
    return cudaPitchedPtr{start, pitch, copy.WidthInBytes, rows};
  };
  const auto in_elements = [](Block block, std::size_t x, std::size_t y, std::size_t z) {
    return cudaPos{x / block.bytes * block.side, y * block.side, z};
  };
  cudaMemcpy3DParms p{};
  p.srcArray = array(copy.srcMemoryType, copy.srcArray);
  p.dstArray = array(copy.dstMemoryType, copy.dstArray);
  p.srcPtr =
      memory(copy.srcMemoryType, copy.srcHost, copy.srcDevice, copy.srcPitch, copy.srcHeight);
  p.dstPtr =
      memory(copy.dstMemoryType, copy.dstHost, copy.dstDevice, copy.dstPitch, copy.dstHeight);
  const Block from = block_or_byte(array_of(p.srcArray));
  const Block to = block_or_byte(array_of(p.dstArray));
  p.srcPos = in_elements(from, copy.srcXInBytes, copy.srcY, copy.srcZ);
  p.dstPos = in_elements(to, copy.dstXInBytes, copy.dstY, copy.dstZ);
  const auto [width, height, depth] =
      in_elements(p.srcArray != nullptr ? from : to, copy.WidthInBytes, copy.Height, copy.Depth);
  p.extent = {width, height, depth};
  p.kind = kind_of(copy.dstMemoryType, copy.srcMemoryType);
  return p;
}

void* in_symbol(CUmemorytype type, const void* symbol, std::size_t count, std::size_t offset) {
  const Variable variable = variable_of(symbol);
  require(offset <= variable.size && count <= variable.size - offset);
  require(type != CU_MEMORYTYPE_HOST, cudaErrorInvalidMemcpyDirection);
  return pointer_to(variable.address + offset);
}

CUDA_MEMCPY3D to_symbol(const void* symbol, const void* src, std::size_t count, std::size_t offset,
                        cudaMemcpyKind kind) {
  return line(in_symbol(destination_type(kind), symbol, count, offset), src, count, kind);
}

CUDA_MEMCPY3D from_symbol(void* dst, const void* symbol, std::size_t count, std::size_t offset,
                          cudaMemcpyKind kind) {
  return line(dst, in_symbol(source_type(kind), symbol, count, offset), count, kind);
}

}  // namespace rgpu::runtime
