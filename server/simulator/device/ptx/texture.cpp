// The rules are those of "Texture Fetching" in the CUDA C++ Programming Guide.
#include "server/simulator/device/ptx/texture.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace rgpu::cpu::ptx {
namespace {

using Index = std::array<std::int64_t, 3>;
using Point = std::array<double, 3>;

std::uint32_t bits_of(double value) {
  return std::bit_cast<std::uint32_t>(static_cast<float>(value));
}

bool has(const Texture& texture, unsigned flag) { return (texture.sampler.flags & flag) != 0; }

bool gives_integers(const Texture& texture) {
  const ArrayFormat& format = texture.format;
  return format.encoding <= ArrayFormat::kSigned &&
         (has(texture, CU_TRSF_READ_AS_INTEGER) || format.bytes == 4 * format.channels);
}

double half_value(std::uint32_t bits) {
  const int exponent = static_cast<int>(bits >> 10 & 31);
  const double fraction = bits & 1023;
  double value = std::ldexp(exponent == 0 ? 2 * fraction : 1024 + fraction, exponent - 25);
  if (exponent == 31) value = fraction == 0 ? HUGE_VAL : std::nan("");
  return (bits & 0x8000) != 0 ? -value : value;
}

std::uint32_t read_channel(const Texture& texture, const std::byte* element, unsigned channel) {
  const ArrayFormat& format = texture.format;
  std::uint32_t raw = 0;
  if (format.encoding == ArrayFormat::kUnorm1010102) {
    std::memcpy(&raw, element, sizeof raw);
    return bits_of((raw >> 10 * channel & 1023) / (channel == 3 ? 3.0 : 1023.0));
  }
  const unsigned bytes = format.bytes / format.channels;
  std::memcpy(&raw, element + channel * bytes, bytes);
  if (bytes == 4) return raw;
  if (format.encoding == ArrayFormat::kFloat) return bits_of(half_value(raw));
  const int top = bytes == 1 ? 0xFF : 0xFFFF;
  if (format.encoding == ArrayFormat::kSigned || format.encoding == ArrayFormat::kSnorm) {
    const int most = top / 2;
    const int value = static_cast<int>(raw) - (static_cast<int>(raw) > most ? top + 1 : 0);
    return gives_integers(texture) ? value : bits_of(std::max(-1.0, 1.0 * value / most));
  }
  if (gives_integers(texture)) return raw;
  const double value = 1.0 * raw / top;
  if (bytes != 1 || channel == 3 || !has(texture, CU_TRSF_SRGB)) return bits_of(value);
  return bits_of(value <= 0.04045 ? value / 12.92 : std::pow((value + 0.055) / 1.055, 2.4));
}

// A direction's face, and its place on that face from 0 to 1.
Point on_cube(const Point& direction) {
  const auto [x, y, z] = direction;
  auto place = [](int face, double major, double s, double t) {
    return Point{(s / std::abs(major) + 1) / 2, (t / std::abs(major) + 1) / 2,
                 face + (major < 0 ? 1.0 : 0.0)};
  };
  if (std::abs(x) > std::abs(y) && std::abs(x) > std::abs(z))
    return place(0, x, x < 0 ? z : -z, -y);
  if (std::abs(y) > std::abs(z)) return place(2, y, x, y < 0 ? -z : z);
  return place(4, z, z < 0 ? -x : x, -y);
}

// The texel of a neighbouring face that lies where `at` would be.
Index across_edge(const Index& at, std::int64_t side) {
  const auto length = static_cast<double>(side);
  const double s = static_cast<double>(2 * at[0] + 1) / length - 1;
  const double t = static_cast<double>(2 * at[1] + 1) / length - 1;
  const std::array<Point, 6> directions{
      {{1, -t, -s}, {-1, -t, s}, {s, 1, t}, {s, -1, -t}, {s, -t, 1}, {-s, -t, -1}}};
  const Point place = on_cube(directions[at[2] % 6]);
  auto index = [&](double u) { return std::min(static_cast<std::int64_t>(u * length), side - 1); };
  return {index(place[0]), index(place[1]), at[2] / 6 * 6 + static_cast<std::int64_t>(place[2])};
}

// One fetch from one level.
class Sampler {
 public:
  Sampler(const Texture& texture, const Level& level, const Fetch& fetch, bool filters)
      : texture_(texture), level_(level), axes_(fetch.is_cube ? 2 : fetch.axes) {
    is_normalised_ =
        fetch.is_cube || (!fetch.has_integers && has(texture, CU_TRSF_NORMALIZED_COORDINATES));
    is_seamless_ = fetch.is_cube && has(texture, CU_TRSF_SEAMLESS_CUBEMAP);
    crosses_edges_ = is_seamless_ && filters;
    const Point position = fetch.is_cube ? on_cube(fetch.position) : fetch.position;
    const std::size_t faces = fetch.is_cube ? 6 : 1;
    const std::size_t layers = std::max<std::size_t>(level.size[2] / faces, 1);
    const std::size_t face = fetch.is_cube ? static_cast<std::size_t>(position[2]) : 0;
    first_[2] = static_cast<std::int64_t>(
        std::min(std::min<std::size_t>(fetch.layer, layers - 1) * faces + face, level.size[2] - 1));
    for (unsigned axis = 0; axis < axes_; ++axis) {
      double place = position[axis] * (is_normalised_ ? static_cast<double>(level.size[axis]) : 1);
      place = std::isnan(place) ? 0 : std::clamp(place, -0x1p50, 0x1p50);
      // The filter's weights have 8 bits of fraction.
      if (filters) place = std::round((place - 0.5) * 256) / 256;
      first_[axis] = static_cast<std::int64_t>(std::floor(place)) + fetch.offset[axis];
      weights_[axis] = filters ? place - std::floor(place) : 0;
    }
  }

  // Bit N of `corner` selects the next texel along axis N.
  Texel texel(unsigned corner) const {
    Index at = first_;
    for (unsigned axis = 0; axis < axes_; ++axis) at[axis] += corner >> axis & 1;
    if (crosses_edges_) at = across_edge(at, static_cast<std::int64_t>(level_.size[0]));
    bool is_inside = true;
    for (unsigned axis = 0; axis < axes_; ++axis) is_inside = address(at[axis], axis) && is_inside;
    Texel texel{0, 0, 0, gives_integers(texture_) ? 1 : bits_of(1)};
    for (unsigned channel = 0; channel < texture_.format.channels; ++channel) {
      if (is_inside) {
        texel[channel] = read_channel(
            texture_, level_.row(at[1], at[2]) + at[0] * texture_.format.bytes, channel);
      } else {
        texel[channel] = texture_.is_buffer ? 0 : bits_of(texture_.sampler.borderColor[channel]);
      }
    }
    return texel;
  }

  void add_to(std::array<double, 4>& sum, double share) const {
    for (unsigned corner = 0; corner < 1U << axes_; ++corner) {
      double weight = share;
      for (unsigned axis = 0; axis < axes_; ++axis) {
        weight *= (corner >> axis & 1) != 0 ? weights_[axis] : 1 - weights_[axis];
      }
      if (weight == 0) continue;
      const Texel value = texel(corner);
      for (std::size_t i = 0; i < sum.size(); ++i)
        sum[i] += weight * std::bit_cast<float>(value[i]);
    }
  }

 private:
  // Moves an index into the level, or returns false where the border is.
  bool address(std::int64_t& index, unsigned axis) const {
    const auto size = static_cast<std::int64_t>(level_.size[axis]);
    if (index >= 0 && index < size) return true;
    const auto mode = is_seamless_ ? CU_TR_ADDRESS_MODE_CLAMP : texture_.sampler.addressMode[axis];
    if (texture_.is_buffer || mode == CU_TR_ADDRESS_MODE_BORDER) return false;
    if (mode == CU_TR_ADDRESS_MODE_CLAMP || !is_normalised_) {
      index = std::clamp<std::int64_t>(index, 0, size - 1);
      return true;
    }
    const std::int64_t period = mode == CU_TR_ADDRESS_MODE_WRAP ? size : 2 * size;
    index = (index % period + period) % period;
    if (index >= size) index = period - 1 - index;
    return true;
  }

  const Texture& texture_;
  const Level& level_;
  unsigned axes_;
  bool is_normalised_;
  bool is_seamless_;
  bool crosses_edges_;
  Index first_{};
  Point weights_{};
};

}  // namespace

Texel sample(const Texture& texture, const Fetch& fetch) {
  const CUDA_TEXTURE_DESC& sampler = texture.sampler;
  const bool mixes = !fetch.has_integers && !texture.is_buffer && !gives_integers(texture);
  const bool filters = mixes && sampler.filterMode == CU_TR_FILTER_MODE_LINEAR;
  double level =
      std::fmin(std::fmax(fetch.level + sampler.mipmapLevelBias, sampler.minMipmapLevelClamp),
                sampler.maxMipmapLevelClamp);
  level = std::fmin(std::fmax(level, 0), texture.levels.size() - 1);
  level = mixes && sampler.mipmapFilterMode == CU_TR_FILTER_MODE_LINEAR
              ? std::round(level * 256) / 256
              : std::round(level);
  const auto finer = static_cast<std::size_t>(level);
  const double coarser_share = level - std::floor(level);
  const Sampler first(texture, texture.levels[finer], fetch, filters);
  if (!filters && coarser_share == 0) return first.texel(0);
  std::array<double, 4> sum{};
  first.add_to(sum, 1 - coarser_share);
  if (coarser_share != 0) {
    Sampler(texture, texture.levels[finer + 1], fetch, filters).add_to(sum, coarser_share);
  }
  return {bits_of(sum[0]), bits_of(sum[1]), bits_of(sum[2]), bits_of(sum[3])};
}

Texel gather(const Texture& texture, const Fetch& fetch, unsigned channel) {
  const Sampler sampler(texture, texture.levels.front(), fetch, true);
  return {sampler.texel(2)[channel], sampler.texel(3)[channel], sampler.texel(1)[channel],
          sampler.texel(0)[channel]};
}

}  // namespace rgpu::cpu::ptx
