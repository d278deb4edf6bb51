// The runtime's ways to describe a copy, each as the driver's most general one.
#pragma once

#include "shim/runtime/entry.hpp"

namespace rgpu::runtime {

// The source or the destination. x counts bytes.
struct Side {
  CUmemorytype type;
  const void* pointer = nullptr;
  std::size_t pitch = 0;
  std::size_t rows = 0;
  CUarray array = nullptr;
  cudaPos at{};
};

// What a kind says about each side. Each fails on a kind that does not exist.
CUmemorytype source_type(cudaMemcpyKind kind);
CUmemorytype destination_type(cudaMemcpyKind kind);

// Fails if the kind, which gave `type`, puts the array on the host.
Side in_array(CUmemorytype type, cudaArray_const_t array, cudaPos at);

// The extent's width counts bytes.
CUDA_MEMCPY3D between(const Side& to, const Side& from, cudaExtent extent);

CUDA_MEMCPY3D line(void* dst, const void* src, std::size_t count, cudaMemcpyKind kind);
CUDA_MEMCPY3D box(const cudaMemcpy3DParms* copy);
cudaMemcpy3DParms parameters_of(const CUDA_MEMCPY3D& copy);

// The address of part of a variable, on the side of a copy that has this type.
void* in_symbol(CUmemorytype type, const void* symbol, std::size_t count, std::size_t offset);

CUDA_MEMCPY3D to_symbol(const void* symbol, const void* src, std::size_t count, std::size_t offset,
                        cudaMemcpyKind kind);
CUDA_MEMCPY3D from_symbol(void* dst, const void* symbol, std::size_t count, std::size_t offset,
                          cudaMemcpyKind kind);

}  // namespace rgpu::runtime
