// The floating-point formats below f32, which are computed in double and rounded once.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace rgpu::cpu::ptx {

enum Rounding { kNearest, kTowardZero, kDown, kUp, kNearestAway };

// Small enough to travel as an operand's constant.
struct Narrow {
  std::uint8_t exponent_bits = 0;
  std::uint8_t fraction_bits = 0;
  std::uint8_t width = 0;  // of one lane; tf32 has zeros below its fraction
  std::uint8_t lanes = 1;

  // What the instruction's modifiers ask for.
  std::uint8_t rounding = kNearest;
  bool flushes = false;
  bool stays_finite = false;
  enum : std::uint8_t { kFree, kNotNegative, kZeroToOne } range = kFree;

  double read(std::uint64_t bits, int lane = 0) const;
  // The bits are in the place of that lane.
  std::uint32_t write(double value, int lane = 0) const;
};
static_assert(sizeof(Narrow) == sizeof(std::uint64_t));

std::optional<Narrow> narrow_named(std::string_view name);

}  // namespace rgpu::cpu::ptx
