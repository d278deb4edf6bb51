// Arithmetic on f16 and bf16, alone or in pairs, and conversions of all the narrow formats.
#include <cmath>

#include "server/simulator/device/ptx/builder.hpp"
#include "server/simulator/device/ptx/reals.hpp"

namespace rgpu::cpu::ptx {
namespace {

using U32 = std::uint32_t;
using U64 = std::uint64_t;

void take_modifiers(Builder& b, Narrow& format) {
  format.rounding = std::max(b.take_any({"rn", "rz", "rm", "rp", "rna"}), 0);
  format.flushes = b.take("ftz");
  format.stays_finite = b.take("satfinite");
  format.range = static_cast<decltype(format.range)>(b.take_any({"relu", "sat"}) + 1);
}

// An inexact sum is made odd, so that rounding it again cannot meet a false tie.
double odd_sum(double x, double y) {
  const double sum = x + y;
  const double from_y = sum - x;
  const double lost = (x - (sum - from_y)) + (y - from_y);
  if (!std::isfinite(sum) || lost == 0 || (to_bits(sum) & 1) != 0) return sum;
  return std::nextafter(sum, lost * HUGE_VAL);
}

template <class Operation>
U32 on_lanes(U32 x, U32 y, U32 z, U64 packed_format) {
  const auto format = std::bit_cast<Narrow>(packed_format);
  U32 result = 0;
  for (int lane = 0; lane < format.lanes; ++lane) {
    result |= format.write(
        Operation{}(format.read(x, lane), format.read(y, lane), format.read(z, lane)), lane);
  }
  return result;
}

template <std::size_t kInputs, class Operation>
void decode(Builder& b, Operation) {
  auto format = b.take_narrow();
  if (!format || format->width != 16) throw Unsupported{};
  b.take("approx");
  take_modifiers(b, *format);
  b.expect_count(kInputs + 1);
  std::array<Operand, 3> inputs;
  for (std::size_t i = 0; i < kInputs; ++i) inputs[i] = b.source<U32>(i + 1);
  b.emit_pure([](U32 x, U32 y, U32 z, U64 how) { return on_lanes<Operation>(x, y, z, how); },
              b.target(0), inputs[0], inputs[1], inputs[2], constant(*format));
}

template <bool kMax>
void decode_narrow_extreme(Builder& b) {
  if (b.take("NaN"))
    return decode<2>(b, [](double x, double y, double) { return extreme<kMax>(x, y, true); });
  decode<2>(b, [](double x, double y, double) { return extreme<kMax>(x, y, false); });
}

void convert_to_plain(Builder& b, Type type, Narrow from) {
  take_modifiers(b, from);
  if (from.lanes != 1 || from.range != Narrow::kFree) throw Unsupported{};
  b.expect_count(2);
  const Operand value = b.widen(b.source<U32>(1), from, 0);
  const int rounding = type.kind == Type::kFloat ? 0 : b.take_one({"rni", "rzi", "rmi", "rpi"});
  with(Storable{}, type, [&]<class T>(T) {
    b.emit_pure(
        [](double x, int how) {
          if constexpr (std::is_floating_point_v<T>) {
            return static_cast<T>(x);
          } else {
            return clamp_to<T>(static_cast<float>(round_to_whole(x, how)));
          }
        },
        b.target(0), value, constant(rounding));
  });
}

// A pair comes from a pair, or from two operands, of which the first is the upper half.
void convert_to_narrow(Builder& b, Narrow to) {
  const auto from = b.take_narrow();
  const Type plain = from ? Type{} : b.take_type();
  take_modifiers(b, to);
  to.flushes = false;  // cvt's .ftz is about f32
  const int whole = b.take_any({"rni", "rzi", "rmi", "rpi"});
  if (from && from->lanes != to.lanes) throw Unsupported{};
  b.expect_count(from ? 2 : 1 + to.lanes);
  Operand result = constant(0);
  for (int lane = 0; lane < to.lanes; ++lane) {
    Operand value;
    if (from) {
      value = b.widen(b.source<U32>(1), *from, lane);
    } else {
      with(Storable{}, plain, [&]<class T>(T) {
        value = b.emit_pure([](T x) { return static_cast<double>(x); }, b.temporary(),
                            b.source<T>(to.lanes - lane));
      });
    }
    if (whole >= 0) {
      b.emit_pure([](double x, int how) { return round_to_whole(x, how); }, value, value,
                  constant(whole));
    }
    result = b.emit_pure([](U32 others, double x, U64 format,
                            int at) { return others | std::bit_cast<Narrow>(format).write(x, at); },
                         lane + 1 == to.lanes ? b.target(0) : b.temporary(), result, value,
                         constant(to), constant(lane));
  }
}

void decode_cvt(Builder& b) {
  if (const auto to = b.take_narrow()) return convert_to_narrow(b, *to);
  const Type to = b.take_type();
  const auto from = b.take_narrow();
  if (!from) throw Unsupported{};
  convert_to_plain(b, to, *from);
}

#define RGPU_NARROW_OP(inputs, result)                                                     \
  [](Builder& b) {                                                                         \
    decode<inputs>(b, [](double x, [[maybe_unused]] double y, [[maybe_unused]] double z) { \
      return (result);                                                                     \
    });                                                                                    \
  }

}  // namespace

void add_narrow_ops(Decoders& decoders) {
  auto& op = decoders.narrow;
  op["cvt"] = decode_cvt;
  op["min"] = decode_narrow_extreme<false>;
  op["max"] = decode_narrow_extreme<true>;
  op["add"] = RGPU_NARROW_OP(2, odd_sum(x, y));
  op["sub"] = RGPU_NARROW_OP(2, odd_sum(x, -y));
  op["mul"] = RGPU_NARROW_OP(2, (x * y));
  op["fma"] = RGPU_NARROW_OP(3, odd_sum((x * y), z));
  op["neg"] = RGPU_NARROW_OP(1, -x);
  op["abs"] = RGPU_NARROW_OP(1, std::fabs(x));
  op["ex2"] = RGPU_NARROW_OP(1, std::exp2(x));
  op["tanh"] = RGPU_NARROW_OP(1, std::tanh(x));
}

}  // namespace rgpu::cpu::ptx
