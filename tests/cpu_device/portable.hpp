// Functions that both nvcc and the host compiler build, so that the host's results check the
// device's.
#pragma once

#include <cmath>
#include <cstdint>

#ifdef __CUDACC__
#define RGPU_PORTABLE __device__ inline
#else
#define RGPU_PORTABLE inline
#endif

namespace portable {

constexpr int kIntegerResults = 24;
constexpr int kMathResults = 16;

struct Mixed {
  char tag;
  double scale;
  short offsets[3];
  long long bias;
};

RGPU_PORTABLE std::uint64_t choose(std::uint64_t a, std::uint64_t b) {
  switch (a % 9) {
    case 0:
      return b * 3;
    case 1:
      return b / 7;
    case 2:
      return b % 1000003;
    case 3:
      return ~b;
    case 4:
      return b ^ a;
    case 5:
      return b << 9;
    case 6:
      return b - a;
    case 7:
      return b >> 33;
    default:
      return a;
  }
}

RGPU_PORTABLE void integers(std::uint64_t a, std::uint64_t b, std::uint64_t* out) {
  const auto sa = static_cast<std::int64_t>(a);
  const auto ia = static_cast<std::int32_t>(a);
  const auto ib = static_cast<std::int32_t>(b);
  const auto ua = static_cast<std::uint32_t>(a);
  const auto wide =
      static_cast<unsigned __int128>(a) * b + (static_cast<unsigned __int128>(b) << 61);
  const unsigned shift = b % 31 + 1;
  std::uint8_t bytes[8];
  for (int i = 0; i < 8; ++i) bytes[i] = a >> i * 8;
  *out++ = a * b + 12345;
  *out++ = a / (b >> shift | 1);
  *out++ = sa % (static_cast<std::int64_t>(ib) * 2 | 2);
  *out++ = ia / static_cast<int>(shift + 1);
  *out++ = ia / 7 + ib % 10;
  *out++ = ua % 1000;
  *out++ = static_cast<std::int64_t>(ia) * ib;
  *out++ = static_cast<std::uint64_t>(wide >> 64);
  *out++ = static_cast<std::uint64_t>(wide >> shift);
  *out++ = sa >> shift;
  *out++ = ia >> shift;
  *out++ = ua << shift | ua >> (32 - shift);
  *out++ = (a >> 13 & 0x7FF) | (b & 0xFF) << 20;
  *out++ = static_cast<std::int8_t>(a) * static_cast<std::int16_t>(b);
  *out++ = static_cast<std::uint16_t>(a + b) >> 3;
  *out++ = ia < ib ? ia : ib;
  *out++ = a > b ? a : b;
  *out++ = (ia < 0) != (ua > 77 && ib >= 5) ? 1 : 2;
  *out++ = bytes[b % 8] + static_cast<std::int8_t>(bytes[shift % 8]);
  *out++ = choose(a, b);
  *out++ = static_cast<std::int64_t>(static_cast<float>(sa >> 2));
  *out++ = static_cast<std::uint64_t>(static_cast<double>(a >> 1) / 3);
  *out++ = static_cast<std::int32_t>(static_cast<float>(ia) / 16);
  *out++ = (ua >> 24) | (ua >> 8 & 0xFF00) | (ua << 8 & 0xFF0000) | ua << 24;
}

template <class T>
RGPU_PORTABLE void math(T x, T* out) {
  const T size = std::fabs(x);
  *out++ = std::sin(x);
  *out++ = std::cos(x * 1048576);  // large enough for the slow argument reduction
  *out++ = std::tan(x);
  *out++ = std::exp(x);
  *out++ = std::log(size);
  *out++ = std::pow(size, x);
  *out++ = std::sqrt(size);
  *out++ = std::cbrt(x);
  *out++ = std::tanh(x);
  *out++ = std::atan2(x, T(3));
  *out++ = std::erf(x);
  *out++ = std::fmod(x, T(0.75));
  *out++ = std::floor(x) + 100 * std::ceil(x);
  *out++ = std::round(x) + 100 * std::rint(x);
  *out++ = std::hypot(x, T(2));
  *out++ = 1 / x;
}

}  // namespace portable
