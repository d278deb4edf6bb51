// Integer arithmetic. It is done on unsigned 64-bit values, whose wrapping is defined.
#include <algorithm>
#include <limits>

#include "server/simulator/device/ptx/builder.hpp"

namespace rgpu::cpu::ptx {
namespace {

using U64 = std::uint64_t;
using U128 = unsigned __int128;

template <class T>
using Doubled = std::conditional_t<sizeof(T) == 2, std::uint32_t, U64>;

template <class T>
T high_half(T a, T b) {
  return static_cast<T>(static_cast<U128>(a) * static_cast<U128>(b) >> kBits<T>);
}

std::int32_t saturate(std::int64_t value) {
  using Limits = std::numeric_limits<std::int32_t>;
  return static_cast<std::int32_t>(std::clamp<std::int64_t>(value, Limits::min(), Limits::max()));
}

enum CarryMode { kReadsCarry = 1, kWritesCarry = 2, kSubtracts = 4 };

template <class T>
void add_with_carry(Thread& thread, const Instruction& instruction) {
  using Unsigned = std::make_unsigned_t<T>;
  const U128 a = thread.get<Unsigned>(instruction.operands[1]);
  U128 b = thread.get<Unsigned>(instruction.operands[2]);
  if ((instruction.mode & kReadsCarry) != 0) b += thread.registers[kCarry] & 1;
  const U128 result = (instruction.mode & kSubtracts) != 0 ? a - b : a + b;
  if ((instruction.mode & kWritesCarry) != 0) thread.registers[kCarry] = result >> kBits<T> & 1;
  thread.set(instruction.operands[0], static_cast<T>(result));
}

template <int kMode>
void decode_sum(Builder& b) {
  const Type type = b.take_type();
  const int mode = kMode | (b.take("cc") ? kWritesCarry : 0);
  constexpr int kSign = (kMode & kSubtracts) != 0 ? -1 : 1;
  if ((mode & ~kSubtracts) != 0) {
    with(WideIntegers{}, type, [&]<class T>(T) {
      b.expect_count(3);
      b.emit(add_with_carry<T>, {b.target(0), b.source<T>(1), b.source<T>(2)}, mode);
    });
  } else if (type == kTypeOf<std::int32_t> && b.take("sat")) {
    b.compute([](std::int32_t x, std::int32_t y) { return saturate(x + kSign * std::int64_t{y}); });
  } else {
    with(Integers{}, type,
         [&]<class T>(T) { b.compute([](T x, T y) { return T(U64(x) + kSign * U64(y)); }); });
  }
}

enum Half { kLow, kHigh, kWide };

void decode_mul(Builder& b) {
  const int half = b.take_one({"lo", "hi", "wide"});
  with(Integers{}, b.take_type(), [&]<class T>(T) {
    if (half == kLow) b.compute([](T x, T y) { return T(U64(x) * U64(y)); });
    if (half == kHigh) b.compute([](T x, T y) { return high_half(x, y); });
    if (half == kWide) b.compute([](T x, T y) { return Doubled<T>(U64(x) * U64(y)); });
  });
}

template <int kMode>
void decode_mad(Builder& b) {
  const int half = b.take_one({"lo", "hi", "wide"});
  const int mode = kMode | (b.take("cc") ? kWritesCarry : 0);
  with(Integers{}, b.take_type(), [&]<class T>(T) {
    if (mode != 0) {
      b.expect_count(4);
      const Operand product = b.emit_pure(
          [](T x, T y, bool high) { return high ? high_half(x, y) : T(U64(x) * U64(y)); },
          b.temporary(), b.source<T>(1), b.source<T>(2), constant(half));
      b.emit(add_with_carry<T>, {b.target(0), product, b.source<T>(3)}, mode);
    } else if (half == kLow) {
      b.compute([](T x, T y, T z) { return T(U64(x) * U64(y) + U64(z)); });
    } else if (half == kHigh) {
      b.compute([](T x, T y, T z) { return T(U64(high_half(x, y)) + U64(z)); });
    } else {
      b.compute([](T x, T y, Doubled<T> z) { return Doubled<T>(U64(x) * U64(y) + z); });
    }
  });
}

template <bool kAdds>
void decode_mul24(Builder& b) {
  const U64 shift = b.take_one({"lo", "hi"}) * 16;
  with(TypeList<std::uint32_t, std::int32_t>{}, b.take_type(), [&]<class T>(T) {
    auto product = [](T x, T y, U64 right) {
      return T(U64(T(U64(x) << 8) >> 8) * U64(T(U64(y) << 8) >> 8) >> right);
    };
    using Product = decltype(product);
    if constexpr (kAdds) {
      b.compute([](T x, T y, T z, U64 right) { return T(U64(Product{}(x, y, right)) + U64(z)); },
                {shift});
    } else {
      b.compute(product, {shift});
    }
  });
}

// PTX leaves division by zero to the machine, but it must not trap, and nor must MIN / -1.
template <class T>
T quotient(T a, T b) {
  if (b == 0) return T(-1);
  return std::is_signed_v<T> && b == T(-1) ? T(-U64(a)) : T(a / b);
}

template <bool kMax>
void decode_extreme(Builder& b) {
  with(Integers{}, b.take_type(), [&]<class T>(T) {
    b.compute([](T x, T y) { return kMax ? std::max(x, y) : std::min(x, y); });
    if (b.take("relu"))
      b.emit_pure([](T x) { return std::max(x, T{0}); }, b.target(0), b.target(0));
  });
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define RGPU_INTEGER_OP(parameters, result)                                    \
  [](Builder& b) {                                                             \
    with(Integers{}, b.take_type(),                                            \
         [&]<class T>(T) { b.compute([] parameters { return T(result); }); }); \
  }
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace

void add_integer_ops(Decoders& decoders) {
  auto& op = decoders.any;
  op["add"] = decode_sum<0>;
  op["addc"] = decode_sum<kReadsCarry>;
  op["sub"] = decode_sum<kSubtracts>;
  op["subc"] = decode_sum<kSubtracts | kReadsCarry>;
  op["mul"] = decode_mul;
  op["mad"] = decode_mad<0>;
  op["madc"] = decode_mad<kReadsCarry>;
  op["mul24"] = decode_mul24<false>;
  op["mad24"] = decode_mul24<true>;
  op["div"] = RGPU_INTEGER_OP((T x, T y), quotient(x, y));
  op["rem"] = RGPU_INTEGER_OP((T x, T y), U64(x) - U64(quotient(x, y)) * U64(y));
  op["neg"] = RGPU_INTEGER_OP((T x), -U64(x));
  op["abs"] = RGPU_INTEGER_OP((T x), x > 0 ? U64(x) : -U64(x));
  op["min"] = decode_extreme<false>;
  op["max"] = decode_extreme<true>;
  op["sad"] = RGPU_INTEGER_OP((T x, T y, T z), U64(z) + U64(std::max(x, y)) - U64(std::min(x, y)));
}

}  // namespace rgpu::cpu::ptx
