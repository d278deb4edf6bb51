// Comparison and selection.
#include "server/cpu_device/ptx/builder.hpp"

namespace rgpu::cpu::ptx {
namespace {

// A comparison is the set of outcomes for which it holds.
enum Outcome { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

int take_comparison(Builder& b) {
  // In this order, each name's position plus one is its set.
  const int general = b.take_any(
      {"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"});
  if (general >= 0) return general + 1;
  constexpr std::array<int, 4> kUnsigned{kLess, kLess | kEqual, kGreater, kGreater | kEqual};
  return kUnsigned[b.take_one({"lo", "ls", "hi", "hs"})];
}

void compare(Builder& b, Type type, Operand result) {
  const int outcomes = take_comparison(b);
  if (b.take("ftz")) b.flush_sources();
  with(Numbers{}, type, [&]<class T>(T) {
    b.emit_pure(
        [](T x, T y, int wanted) {
          return (wanted & (x < y ? kLess : x == y ? kEqual : x > y ? kGreater : kUnordered)) != 0;
        },
        result, b.source<T>(1), b.source<T>(2), constant(outcomes));
  });
}

// Writes `value`, or its opposite, joined by `logic` (and, or, xor, or none) with `other`.
void combine(Builder& b, Operand result, Operand value, bool opposite, int logic, Operand other) {
  b.emit_pure(
      [](bool x, bool flip, int how, bool y) {
        x = x != flip;
        return how == 0 ? x && y : how == 1 ? x || y : x != y;
      },
      result, value, constant(opposite ? 1 : 0), constant(logic), other);
}

Operand read_joined(Builder& b, int logic) {
  b.expect_count(logic < 0 ? 3 : 4);
  if (logic < 0) return constant(0);
  return b.emit_pure([](bool x) { return x; }, b.temporary(), b.source<bool>(3));
}

void decode_setp(Builder& b) {
  const Type type = b.take_type();
  const int logic = b.take_any({"and", "or", "xor"});
  const Argument& results = b.argument(0);
  const bool is_pair = results.kind == Argument::kPair;
  if (logic < 0 && !is_pair && b.count() == 3) return compare(b, type, b.target(0));
  const Operand value = b.temporary();
  compare(b, type, value);
  const Operand other = read_joined(b, logic);
  combine(b, b.target(is_pair ? results.items[0] : results), value, false, logic, other);
  if (is_pair) combine(b, b.target(results.items[1]), value, true, logic, other);
}

void decode_set(Builder& b) {
  const Type result = b.take_type();
  if (result.bytes != 4) throw Unsupported{};
  const int logic = b.take_any({"and", "or", "xor"});
  const Operand value = b.temporary();
  compare(b, b.take_type(), value);
  combine(b, value, value, false, logic, read_joined(b, logic));
  b.emit_pure([](bool x, std::uint32_t truth) { return x ? truth : 0; }, b.target(0), value,
              constant(result.kind == Type::kFloat ? to_bits(1.0F) : ~0U));
}

void decode_selp(Builder& b) {
  with(Numbers{}, b.take_type(),
       [&]<class T>(T) { b.compute([](T x, T y, bool first) { return first ? x : y; }); });
}

void decode_slct(Builder& b) {
  with(Numbers{}, b.take_type(), [&]<class T>(T) {
    with(TypeList<std::int32_t, float>{}, b.take_type(),
         [&]<class C>(C) { b.compute([](T x, T y, C sign) { return sign >= 0 ? x : y; }); });
  });
}

}  // namespace

void add_compare_ops(Decoders& decoders) {
  decoders.any["setp"] = decode_setp;
  decoders.any["set"] = decode_set;
  decoders.any["selp"] = decode_selp;
  decoders.any["slct"] = decode_slct;
}

}  // namespace rgpu::cpu::ptx
