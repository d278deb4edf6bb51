// A texture or a surface as a kernel sees it, and the arithmetic of a fetch.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "proto/api/driver/array_format.hpp"

namespace rgpu::cpu::ptx {

struct Level {
  std::byte* bytes = nullptr;
  std::array<std::size_t, 3> size{};  // in texels; layers and faces count as depth
  std::size_t pitch = 0;

  std::byte* row(std::size_t y, std::size_t z) const { return bytes + (z * size[1] + y) * pitch; }
};

struct Texture {
  std::shared_ptr<const void> owner;  // keeps the levels' bytes valid
  std::vector<Level> levels;
  ArrayFormat format;
  unsigned array_flags = 0;
  CUDA_TEXTURE_DESC sampler{};
  bool is_buffer = false;  // linear memory, which has no filter and no address mode
  bool is_surface = false;
};

// The bits of four channels, each a float or an integer as the format and the sampler decide.
using Texel = std::array<std::uint32_t, 4>;

struct Fetch {
  unsigned axes = 1;
  bool is_cube = false;  // `position` is then a direction
  bool has_integers = false;
  std::array<double, 3> position{};
  std::array<int, 3> offset{};
  std::uint32_t layer = 0;
  float level = 0;
};

Texel sample(const Texture& texture, const Fetch& fetch);
// One channel of each of the four texels that a bilinear filter would mix.
Texel gather(const Texture& texture, const Fetch& fetch, unsigned channel);

}  // namespace rgpu::cpu::ptx
