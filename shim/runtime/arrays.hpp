// The runtime describes an element by the bits of each channel, and the driver by a format.
#pragma once

#include "shim/runtime/entry.hpp"

namespace rgpu::runtime {

struct Format {
  CUarray_format format;
  unsigned channels;
};

Format format_of(const cudaChannelFormatDesc& channels);
cudaChannelFormatDesc channels_of(Format format);

inline CUarray array_of(cudaArray_const_t array) {
  return reinterpret_cast<CUarray>(const_cast<cudaArray_t>(array));
}

CUDA_ARRAY3D_DESCRIPTOR describe(CUarray array);

// What the driver's copies count in bytes and rows. A compressed format has blocks of 4 by 4.
struct Block {
  std::size_t bytes = 1;
  std::size_t side = 1;

  std::size_t to_bytes(std::size_t elements) const;
  std::size_t to_rows(std::size_t elements) const {
    return elements / side + (elements % side != 0);
  }
};
Block block_of(const CUDA_ARRAY3D_DESCRIPTOR& array);

}  // namespace rgpu::runtime
