// Allocations and fills. Unlike the driver, the runtime gives null for an empty allocation.

#include <cstdint>

#include "by_hand.hpp"
#include "shim/runtime/registry.hpp"

namespace rgpu::runtime {
namespace {

// Clears the output, and gives it in the driver's type.
CUdeviceptr* cleared(void** pointer) {
  given(pointer) = nullptr;
  return reinterpret_cast<CUdeviceptr*>(pointer);
}

}  // namespace

Result by_hand::cudaMalloc(void** devPtr, std::size_t size) {
  CUdeviceptr* address = cleared(devPtr);
  return size == 0 ? CUDA_SUCCESS : cuMemAlloc_v2(address, size);
}

// Programs free null to get a context, or to learn whether it has a fault. The driver's own free of
// null does neither, so it is asked something that needs the context.
Result by_hand::cudaFree(void* devPtr) {
  std::size_t unused = 0;
  if (devPtr == nullptr) return cuCtxGetLimit(&unused, CU_LIMIT_STACK_SIZE);
  return cuMemFree_v2(address_of(devPtr));
}

Result by_hand::cudaMallocManaged(void** devPtr, std::size_t size, unsigned flags) {
  CUdeviceptr* address = cleared(devPtr);
  return size == 0 ? CUDA_SUCCESS : cuMemAllocManaged(address, size, flags);
}

Result by_hand::cudaMallocPitch(void** devPtr, std::size_t* pitch, std::size_t width,
                                std::size_t height) {
  constexpr unsigned kSmallestElement = 4;
  CUdeviceptr* address = cleared(devPtr);
  given(pitch) = 0;
  if (width == 0 || height == 0) return cudaSuccess;
  return cuMemAllocPitch_v2(address, pitch, width, height, kSmallestElement);
}

Result by_hand::cudaMalloc3D(cudaPitchedPtr* pitchedDevPtr, cudaExtent extent) {
  cudaPitchedPtr& out = given(pitchedDevPtr);
  out = {nullptr, 0, extent.width, extent.height};
  std::size_t rows = 0;
  require(!__builtin_mul_overflow(extent.height, extent.depth, &rows), cudaErrorMemoryAllocation);
  return by_hand::cudaMallocPitch(&out.ptr, &out.pitch, extent.width, rows);
}

Result by_hand::cudaMallocAsync(void** devPtr, std::size_t size, cudaStream_t hStream) {
  CUdeviceptr* address = cleared(devPtr);
  return size == 0 ? CUDA_SUCCESS : cuMemAllocAsync(address, size, hStream);
}

Result by_hand::cudaMallocFromPoolAsync(void** ptr, std::size_t size, cudaMemPool_t memPool,
                                        cudaStream_t stream) {
  CUdeviceptr* address = cleared(ptr);
  return size == 0 ? CUDA_SUCCESS : cuMemAllocFromPoolAsync(address, size, memPool, stream);
}

Result by_hand::cudaFreeAsync(void* devPtr, cudaStream_t hStream) {
  return devPtr == nullptr ? CUDA_SUCCESS : cuMemFreeAsync(address_of(devPtr), hStream);
}

Result by_hand::cudaHostAlloc(void** pHost, std::size_t size, unsigned flags) {
  given(pHost) = nullptr;
  return size == 0 ? CUDA_SUCCESS : cuMemHostAlloc(pHost, size, flags);
}

Result by_hand::cudaMallocHost(void** ptr, std::size_t size) {
  return by_hand::cudaHostAlloc(ptr, size, 0);
}

Result by_hand::cudaFreeHost(void* ptr) {
  return ptr == nullptr ? CUDA_SUCCESS : cuMemFreeHost(ptr);
}

Result by_hand::cudaGetSymbolAddress(void** devPtr, const void* symbol) {
  given(devPtr) = pointer_to(variable_of(symbol).address);
  return cudaSuccess;
}

Result by_hand::cudaGetSymbolSize(std::size_t* size, const void* symbol) {
  given(size) = variable_of(symbol).size;
  return cudaSuccess;
}

Result by_hand::cudaMemset(void* devPtr, int value, std::size_t count, Order order) {
  if (count == 0) return cudaSuccess;
  return order.issue(cuMemsetD8_v2, cuMemsetD8_v2_ptds, cuMemsetD8Async, address_of(devPtr),
                     static_cast<std::uint8_t>(value), count);
}

Result by_hand::cudaMemset2D(void* devPtr, std::size_t pitch, int value, std::size_t width,
                             std::size_t height, Order order) {
  if (width == 0 || height == 0) return cudaSuccess;
  return order.issue(cuMemsetD2D8_v2, cuMemsetD2D8_v2_ptds, cuMemsetD2D8Async, address_of(devPtr),
                     pitch, static_cast<std::uint8_t>(value), width, height);
}

// The driver has no fill in three dimensions, but whole slices are one run of rows.
Result by_hand::cudaMemset3D(cudaPitchedPtr pitchedDevPtr, int value, cudaExtent extent,
                             Order order) {
  const auto [start, pitch, columns, rows] = pitchedDevPtr;
  if (extent.width == 0 || extent.height == 0 || extent.depth == 0) return cudaSuccess;
  std::size_t all_rows = 0;
  require(!__builtin_mul_overflow(extent.height, extent.depth, &all_rows));
  if (extent.depth == 1 || extent.height == rows) {
    return by_hand::cudaMemset2D(start, pitch, value, extent.width, all_rows, order);
  }
  require(extent.height < rows);
  for (std::size_t z = 0; z < extent.depth; ++z) {
    check(by_hand::cudaMemset2D(pointer_to(address_of(start) + z * rows * pitch), pitch, value,
                                extent.width, extent.height, order));
  }
  return cudaSuccess;
}

}  // namespace rgpu::runtime
