// Where a strided copy has its rows, and its conversion from and to the driver's structs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "proto/api/driver/copy_shape.hpp"

namespace rgpu {

// Where the rows of one end lie.
struct Strides {
  std::uint64_t offset = 0;  // from `place` to the first row
  std::uint64_t pitch = 0;
  std::uint64_t slice = 0;
  std::uint64_t span = 0;  // from the first row to the end of the last

  std::uint64_t row(std::uint64_t y, std::uint64_t z) const { return z * slice + y * pitch; }
};

// For an end in linear memory, of a copy that is not empty. Nothing if the driver would reject it.
std::optional<Strides> linear_strides(const CopyEnd& end, const StridedCopy& copy);
// The same for an end in an array, as if that were stored without gaps.
std::optional<Strides> array_strides(const CopyEnd& end, const StridedCopy& copy,
                                     const CUDA_ARRAY3D_DESCRIPTOR& array);

// The same copy, with no pitch or height left for the driver to work out.
StridedCopy spelled_out(StridedCopy copy);

CopyEnd host_end(const void* pointer);
CopyEnd device_end(CUdeviceptr address);
CopyEnd unified_end(CUdeviceptr address);
CopyEnd array_end(CUarray array, std::size_t offset);

StridedCopy strided(const CUDA_MEMCPY2D& copy);
StridedCopy strided(const CUDA_MEMCPY3D& copy);
StridedCopy strided(const CUDA_MEMCPY3D_PEER& copy);

CUDA_MEMCPY2D as_memcpy2d(const StridedCopy& copy);
CUDA_MEMCPY3D as_memcpy3d(const StridedCopy& copy);
CUDA_MEMCPY3D_PEER as_memcpy3d_peer(const StridedCopy& copy, CUcontext to, CUcontext from);

}  // namespace rgpu
