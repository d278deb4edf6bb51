// Logic, shifts and bit fields.
#include <algorithm>
#include <functional>

#include "server/simulator/device/ptx/builder.hpp"

namespace rgpu::cpu::ptx {
namespace {

using U32 = std::uint32_t;
using U64 = std::uint64_t;
using Logical = TypeList<bool, std::uint16_t, U32, U64>;

constexpr U64 low_bits(U32 count) { return count >= 64 ? ~U64{0} : (U64{1} << count) - 1; }

template <class Operator>
void decode_logic(Builder& b) {
  with(Logical{}, b.take_type(),
       [&]<class T>(T) { b.compute([](T x, T y) { return T(Operator{}(x, y)); }); });
}

void decode_not(Builder& b) {
  const Type type = b.take_type();
  if (type == kTypeOf<bool>) return b.compute([](bool x) { return !x; });
  with(Bits{}, type, [&]<class T>(T) { b.compute([](T x) { return T(~x); }); });
}

void decode_lop3(Builder& b) {
  b.take_one({"b32"});
  b.compute([](U32 x, U32 y, U32 z, U32 table) {
    U32 result = 0;
    for (int row = 0; row < 8; ++row) {
      if ((table >> row & 1) == 0) continue;
      result |= ((row & 4) != 0 ? x : ~x) & ((row & 2) != 0 ? y : ~y) & ((row & 1) != 0 ? z : ~z);
    }
    return result;
  });
}

void decode_shr(Builder& b) {
  with(Integers{}, b.take_type(), [&]<class T>(T) {
    b.compute([](T x, U32 count) {
      if (std::is_unsigned_v<T> && count >= kBits<T>) return T(0);
      return T(x >> std::min(count, kBits<T> - 1));
    });
  });
}

void decode_shf(Builder& b) {
  const U64 right = b.take_one({"l", "r"});
  const bool clamps = b.take_one({"wrap", "clamp"}) == 1;
  b.take_one({"b32"});
  b.compute(
      [](U32 low, U32 high, U32 count, U32 mode) {
        count = (mode & 2) != 0 ? std::min(count, 32U) : count & 31;
        const U64 both = U64{high} << 32 | low;
        return U32((mode & 1) != 0 ? both >> count : both << count >> 32);
      },
      {right | (clamps ? 2 : 0)});
}

template <class T>
T extract_field(T value, U32 position, U32 length) {
  if (length == 0) return 0;
  const U32 inside = position >= kBits<T> ? 0 : std::min(length, kBits<T> - position);
  const U64 field = inside == 0 ? 0 : U64(value) >> position & low_bits(inside);
  const U32 top = std::min(position + length, kBits<T>) - 1;
  const bool extends = std::is_signed_v<T> && (U64(value) >> top & 1) != 0;
  return T(extends ? field | ~low_bits(inside) : field);
}

template <class T>
T insert_field(T field, T into, U32 position, U32 length) {
  if (position >= kBits<T>) return into;
  const U64 mask = low_bits(length) << position;
  return T((into & ~mask) | (U64{field} << position & mask));
}

void decode_bfind(Builder& b) {
  const U64 wants_shift = b.take("shiftamt") ? 1 : 0;
  with(WideIntegers{}, b.take_type(), [&]<class T>(T) {
    b.compute(
        [](T x, bool as_shift) {
          const bool negative = std::is_signed_v<T> && (U64(x) >> 63) != 0;
          const U32 width = std::bit_width(U64(negative ? ~x : x));
          return width == 0 ? ~0U : as_shift ? kBits<T> - width : width - 1;
        },
        {wants_shift});
  });
}

void decode_prmt(Builder& b) {
  b.take_one({"b32"});
  // A mode chooses among four sets of selectors.
  static constexpr std::array<U64, 7> kModes{0,
                                             0x6543'5432'4321'3210,
                                             0x0123'7012'6701'5670,
                                             0x3333'2222'1111'0000,
                                             0x3333'3222'3211'3210,
                                             0x3210'2210'1110'0000,
                                             0x3232'1010'3232'1010};
  const U64 mode = kModes[b.take_any({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"}) + 1];
  b.compute(
      [](U32 low, U32 high, U32 selectors, U64 sets) {
        if (sets != 0) selectors = sets >> (selectors & 3) * 16;
        const U64 both = U64{high} << 32 | low;
        U32 result = 0;
        for (int i = 0; i < 4; ++i, selectors >>= 4) {
          U32 byte = both >> (selectors & 7) * 8 & 0xFF;
          if ((selectors & 8) != 0) byte = (byte >> 7) * 0xFF;
          result |= byte << i * 8;
        }
        return result;
      },
      {mode});
}

void decode_szext(Builder& b) {
  const U64 clamps = b.take_one({"wrap", "clamp"});
  with(TypeList<U32, std::int32_t>{}, b.take_type(), [&]<class T>(T) {
    b.compute(
        [](T x, U32 length, bool clamp) {
          return extract_field(x, 0, clamp ? std::min(length, 32U) : length & 31);
        },
        {clamps});
  });
}

void decode_bmsk(Builder& b) {
  const U64 clamps = b.take_one({"wrap", "clamp"});
  b.take_one({"b32"});
  b.compute(
      [](U32 position, U32 length, bool clamp) {
        return clamp ? insert_field(~0U, 0U, position, length)
                     : insert_field(~0U, 0U, position & 31, length & 31);
      },
      {clamps});
}

// The place of the nth set bit from `base`, counting downwards for a negative n.
U32 find_nth_set(U32 mask, U32 base, std::int32_t n) {
  if (n == 0) return base < 32 && (mask >> base & 1) != 0 ? base : ~0U;
  const int step = n > 0 ? 1 : -1;
  for (U32 place = base; place < 32; place += step) {
    if ((mask >> place & 1) != 0 && (n -= step) == 0) return place;
  }
  return ~0U;
}

template <class T>
T reverse(T value) {
  T result = 0;
  for (U32 i = 0; i < kBits<T>; ++i, value >>= 1) result = result << 1 | (value & 1);
  return result;
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define RGPU_BIT_OP(Types, parameters, result)                              \
  [](Builder& b) {                                                          \
    with(Types{}, b.take_type(),                                            \
         [&]<class T>(T) { b.compute([] parameters { return result; }); }); \
  }
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace

void add_bit_ops(Decoders& decoders) {
  auto& op = decoders.any;
  op["and"] = decode_logic<std::bit_and<>>;
  op["or"] = decode_logic<std::bit_or<>>;
  op["xor"] = decode_logic<std::bit_xor<>>;
  op["not"] = decode_not;
  op["lop3"] = decode_lop3;
  op["shr"] = decode_shr;
  op["shf"] = decode_shf;
  op["bfind"] = decode_bfind;
  op["prmt"] = decode_prmt;
  op["bmsk"] = decode_bmsk;
  op["szext"] = decode_szext;
  op["cnot"] = RGPU_BIT_OP(Bits, (T x), T(x == 0));
  op["shl"] = RGPU_BIT_OP(Bits, (T x, U32 count), T(count >= kBits<T> ? 0 : U64{x} << count));
  op["popc"] = RGPU_BIT_OP(Words, (T x), std::popcount(x));
  op["clz"] = RGPU_BIT_OP(Words, (T x), std::countl_zero(x));
  op["brev"] = RGPU_BIT_OP(Words, (T x), reverse(x));
  op["fns"] = RGPU_BIT_OP(TypeList<U32>, (T mask, U32 base, int n), find_nth_set(mask, base, n));
  op["bfe"] = RGPU_BIT_OP(WideIntegers, (T x, std::uint8_t at, std::uint8_t length),
                          extract_field(x, at, length));
  op["bfi"] = RGPU_BIT_OP(Words, (T x, T into, std::uint8_t at, std::uint8_t length),
                          insert_field(x, into, at, length));
}

}  // namespace rgpu::cpu::ptx
