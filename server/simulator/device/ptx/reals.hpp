// PTX's rules for real numbers, where they are not those of C++.
#pragma once

#include <cmath>
#include <limits>
#include <utility>

#include "server/simulator/device/ptx/narrow.hpp"
#include "server/simulator/device/ptx/types.hpp"

namespace rgpu::cpu::ptx {

// Unlike fmin and fmax, PTX orders the two zeros.
template <bool kMax, class T>
T extreme(T x, T y, bool nan_wins) {
  if (std::isnan(x)) return nan_wins ? x : y;
  if (std::isnan(y)) return nan_wins ? y : x;
  return (x == y ? std::signbit(x) : x < y) == kMax ? y : x;
}

template <class T>
T round_to_whole(T x, int rounding) {
  if (rounding == kTowardZero) return std::trunc(x);
  if (rounding == kDown) return std::floor(x);
  return rounding == kUp ? std::ceil(x) : std::nearbyint(x);
}

template <class To, class From>
To clamp_to(From x) {
  using Limits = std::numeric_limits<To>;
  if constexpr (std::is_floating_point_v<From>) {
    // From the PTX manual's entry for cvt.
    if (std::isnan(x)) {
      return sizeof(From) == 8 || sizeof(To) == 8 ? To(std::uint64_t{1} << (kBits<To> - 1)) : 0;
    }
    if (x <= static_cast<From>(Limits::min())) return Limits::min();
    if (x >= static_cast<From>(Limits::max())) return Limits::max();
  } else {
    if (std::cmp_less(x, Limits::min())) return Limits::min();
    if (std::cmp_greater(x, Limits::max())) return Limits::max();
  }
  return static_cast<To>(x);
}

}  // namespace rgpu::cpu::ptx
