#include "server/simulator/device/ptx/narrow.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace rgpu::cpu::ptx {
namespace {

// Magnitudes, as bits. e4m3 has no infinity, and spends only its last value on NaN.
struct Layout {
  explicit Layout(const Narrow& format)
      : padding(format.width - 1 - format.exponent_bits - format.fraction_bits),
        lowest_exponent(2 - (1 << (format.exponent_bits - 1))),
        one(1U << format.fraction_bits),
        nan((one << format.exponent_bits) - 1),
        beyond(format.exponent_bits == 4 ? nan : nan + 1 - one) {}

  int padding;
  int lowest_exponent;  // of a normal number
  std::uint32_t one;    // the lowest normal number
  std::uint32_t nan;
  std::uint32_t beyond;  // the first that is not finite
};

// These two do what ldexp and ilogb do, for normal numbers, in a fraction of the time.
double power_of_two(int exponent) {
  return std::bit_cast<double>(std::uint64_t{1023U + exponent} << 52);
}
int exponent_of(double value) {
  return static_cast<int>(std::bit_cast<std::uint64_t>(value) >> 52 & 0x7FF) - 1023;
}

}  // namespace

double Narrow::read(std::uint64_t bits, int lane) const {
  const Layout layout(*this);
  bits >>= lane * width + layout.padding;
  const std::uint32_t magnitude = bits & layout.nan;
  if (magnitude > layout.beyond || magnitude == layout.nan) return std::nan("");
  const int exponent = static_cast<int>(magnitude >> fraction_bits);
  const std::uint32_t digits =
      exponent != 0 ? (magnitude & (layout.one - 1)) + layout.one : (flushes ? 0 : magnitude);
  const double value = magnitude == layout.beyond
                           ? std::numeric_limits<double>::infinity()
                           : digits * power_of_two(std::max(exponent - 1, 0) +
                                                   layout.lowest_exponent - fraction_bits);
  return (bits & (layout.nan + 1)) != 0 ? -value : value;
}

std::uint32_t Narrow::write(double value, int lane) const {
  const Layout layout(*this);
  const int place = lane * width + layout.padding;
  if (range == kZeroToOne) value = value > 0 ? std::min(value, 1.0) : 0;
  if (range == kNotNegative && value <= 0) value = 0;
  if (std::isnan(value)) return layout.nan << place;

  const bool is_negative = std::signbit(value);
  const bool goes_out = rounding == (is_negative ? kDown : kUp);
  const bool goes_in = rounding == kTowardZero || rounding == (is_negative ? kUp : kDown);
  double magnitude = layout.beyond;
  if (std::isfinite(value)) {
    const int exponent = std::max(exponent_of(value), layout.lowest_exponent);
    const double digits = std::fabs(value) * power_of_two(fraction_bits - exponent);
    magnitude = goes_out                   ? std::ceil(digits)
                : goes_in                  ? std::floor(digits)
                : rounding == kNearestAway ? std::round(digits)
                                           : std::rint(digits);
    // A carry out of the fraction raises the exponent by itself.
    magnitude += (exponent - layout.lowest_exponent) * power_of_two(fraction_bits);
  }
  const bool is_capped = stays_finite || (goes_in && std::isfinite(value));
  auto bits = static_cast<std::uint32_t>(std::min<double>(magnitude, layout.beyond - is_capped));
  if (flushes && bits < layout.one) bits = 0;
  return (bits | (is_negative ? layout.nan + 1 : 0)) << place;
}

std::optional<Narrow> narrow_named(std::string_view name) {
  const std::uint8_t lanes = name.ends_with("x2") ? 2 : 1;
  if (lanes == 2) name.remove_suffix(2);
  if (name == "f16") return Narrow{5, 10, 16, lanes};
  if (name == "bf16") return Narrow{8, 7, 16, lanes};
  if (name == "e4m3") return Narrow{4, 3, 8, lanes};
  if (name == "e5m2") return Narrow{5, 2, 8, lanes};
  if (name == "tf32" && lanes == 1) return Narrow{8, 10, 32, 1};
  return std::nullopt;
}

}  // namespace rgpu::cpu::ptx
