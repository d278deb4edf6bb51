// Floating-point arithmetic and conversions. The approximate forms get the host's accurate result.
#include <algorithm>
#include <cfenv>
#include <cmath>

#include "server/simulator/device/ptx/builder.hpp"
#include "server/simulator/device/ptx/reals.hpp"

namespace rgpu::cpu::ptx {
namespace {

void set_rounding(Thread&, const Instruction& instruction) {
  static constexpr std::array kModes{FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  std::fesetround(kModes[instruction.mode]);
}

// Surrounds an operation with what its rounding, .ftz and .sat modifiers ask for. Rounding is
// switched by instructions of its own, so that no compiler can move arithmetic across the switch.
template <class Result, class Lambda>
void compute_real(Builder& b, Lambda operation, std::initializer_list<std::uint64_t> extras = {}) {
  const int rounding = b.take_any({"rn", "rz", "rm", "rp"});
  const bool flushes = b.take("ftz");
  const bool saturates = b.take("sat");
  if (flushes) b.flush_sources();
  if (rounding > kNearest) b.emit(set_rounding, {}, rounding);
  b.compute(operation, extras);
  if (rounding > kNearest) b.emit(set_rounding, {}, kNearest);
  if constexpr (std::is_floating_point_v<Result>) {
    const Operand result = b.target(0);
    if (flushes && sizeof(Result) == 4) b.flush(result, result);
    if (saturates) {
      b.emit_pure([](Result x) { return x > 0 ? std::min(x, Result{1}) : 0; }, result, result);
    }
  }
}

template <bool kMax>
void decode_extreme(Builder& b) {
  const std::uint64_t keeps_nan = b.take("NaN") ? 1 : 0;
  with(Floats{}, b.take_type(), [&]<class T>(T) {
    auto of_two = [](T x, T y, bool nan) { return extreme<kMax>(x, y, nan); };
    auto of_three = [](T x, T y, T z, bool nan) {
      return extreme<kMax>(extreme<kMax>(x, y, nan), z, nan);
    };
    b.count() == 4 ? compute_real<T>(b, of_three, {keeps_nan})
                   : compute_real<T>(b, of_two, {keeps_nan});
  });
}

void decode_testp(Builder& b) {
  enum : std::uint64_t { kNan = 1, kInfinite = 2, kSubnormal = 4, kNormalOrZero = 8 };
  static constexpr std::array<std::uint64_t, 6> kClasses{
      kSubnormal | kNormalOrZero, kInfinite, ~kNan, kNan, kNormalOrZero, kSubnormal};
  const std::uint64_t classes =
      kClasses[b.take_one({"finite", "infinite", "number", "notanumber", "normal", "subnormal"})];
  with(Floats{}, b.take_type(), [&]<class T>(T) {
    b.compute(
        [](T x, std::uint64_t wanted) {
          return (wanted & (std::isnan(x)                        ? kNan
                            : std::isinf(x)                      ? kInfinite
                            : std::fpclassify(x) == FP_SUBNORMAL ? kSubnormal
                                                                 : kNormalOrZero)) != 0;
        },
        {classes});
  });
}

template <class To, class From>
void convert(Builder& b) {
  auto cast = [](From x) { return static_cast<To>(x); };
  if constexpr (std::is_integral_v<From> && std::is_integral_v<To>) {
    if (!b.take("sat")) return b.compute(cast);
    b.compute([](From x) { return clamp_to<To>(x); });
  } else if constexpr (std::is_integral_v<To>) {
    const std::uint64_t rounding = b.take_one({"rni", "rzi", "rmi", "rpi"});
    compute_real<To>(b, [](From x, int how) { return clamp_to<To>(round_to_whole(x, how)); },
                     {rounding});
  } else if constexpr (std::is_same_v<To, From>) {
    const int rounding = b.take_any({"rni", "rzi", "rmi", "rpi"});
    if (rounding < 0) return compute_real<To>(b, cast);
    compute_real<To>(b, [](From x, int how) { return round_to_whole(x, how); },
                     {static_cast<std::uint64_t>(rounding)});
  } else {
    compute_real<To>(b, cast);
  }
}

// The saturated `x` and `y` go to the low end of the result, and what fits of `rest` above them.
void decode_pack(Builder& b) {
  b.take_one({"sat"});
  const int choice = b.take_one({"u2", "s2", "u4", "s4", "u8", "s8", "u16", "s16"});
  b.take_one({"s32"});
  const bool has_rest = b.take("b32");
  b.expect_count(has_rest ? 4 : 3);
  b.emit_pure(
      [](std::int32_t x, std::int32_t y, std::uint64_t rest, int type) {
        const int bits = 2 << type / 2;
        const int mask = (1 << bits) - 1;
        const int low = type % 2 == 0 ? 0 : -(1 << (bits - 1));
        for (const int value : {x, y})
          rest = rest << bits | (std::clamp(value, low, low + mask) & mask);
        return static_cast<std::uint32_t>(rest);
      },
      b.target(0), b.source<int>(1), b.source<int>(2), has_rest ? b.source<int>(3) : Operand{},
      constant(choice));
}

void decode_cvt(Builder& b) {
  if (b.take("pack")) return decode_pack(b);
  const Type to = b.take_type();
  const Type from = b.take_type();
  with(Storable{}, to, [&]<class To>(To) {
    with(Storable{}, from, [&]<class From>(From) { convert<To, From>(b); });
  });
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define RGPU_REAL_OP(parameters, result)                                                \
  [](Builder& b) {                                                                      \
    b.take_any({"approx", "full"});                                                     \
    with(Floats{}, b.take_type(),                                                       \
         [&]<class T>(T) { compute_real<T>(b, [] parameters { return T(result); }); }); \
  }
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace

void add_float_ops(Decoders& decoders) {
  decoders.any["cvt"] = decode_cvt;
  auto& op = decoders.real;
  op["min"] = decode_extreme<false>;
  op["max"] = decode_extreme<true>;
  op["testp"] = decode_testp;
  op["add"] = RGPU_REAL_OP((T x, T y), x + y);
  op["sub"] = RGPU_REAL_OP((T x, T y), x - y);
  op["mul"] = RGPU_REAL_OP((T x, T y), (x * y));
  op["div"] = RGPU_REAL_OP((T x, T y), x / y);
  op["fma"] = op["mad"] = RGPU_REAL_OP((T x, T y, T z), std::fma(x, y, z));
  op["neg"] = RGPU_REAL_OP((T x), -x);
  op["abs"] = RGPU_REAL_OP((T x), std::fabs(x));
  op["copysign"] = RGPU_REAL_OP((T sign, T x), std::copysign(x, sign));
  op["rcp"] = RGPU_REAL_OP((T x), 1 / x);
  op["sqrt"] = RGPU_REAL_OP((T x), std::sqrt(x));
  op["rsqrt"] = RGPU_REAL_OP((T x), 1 / std::sqrt(double{x}));
  op["ex2"] = RGPU_REAL_OP((T x), std::exp2(x));
  op["lg2"] = RGPU_REAL_OP((T x), std::log2(x));
  op["sin"] = RGPU_REAL_OP((T x), std::sin(x));
  op["cos"] = RGPU_REAL_OP((T x), std::cos(x));
  op["tanh"] = RGPU_REAL_OP((T x), std::tanh(x));
}

}  // namespace rgpu::cpu::ptx
