// Comparison and selection.
#include "server/simulator/device/ptx/builder.hpp"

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

template <class T>
void emit_comparison(Builder& b, Operand result, Operand left, Operand right, int outcomes) {
  b.emit_pure(
      [](T x, T y, int wanted) {
        return (wanted & (x < y ? kLess : x == y ? kEqual : x > y ? kGreater : kUnordered)) != 0;
      },
      result, left, right, constant(outcomes));
}

// Compares operands 1 and 2. The first lane's answer goes to `result`; returns all the answers.
std::vector<Operand> compare(Builder& b, Operand result) {
  const int outcomes = take_comparison(b);
  const bool flushes = b.take("ftz");
  std::vector<Operand> answers{result};
  if (auto format = b.take_narrow()) {
    format->flushes = flushes;
    if (format->lanes == 2) answers.push_back(b.temporary());
    for (int lane = 0; lane < format->lanes; ++lane) {
      emit_comparison<double>(b, answers[lane], b.widen(b.source<std::uint32_t>(1), *format, lane),
                              b.widen(b.source<std::uint32_t>(2), *format, lane), outcomes);
    }
    return answers;
  }
  if (flushes) b.flush_sources();
  with(Numbers{}, b.take_type(), [&]<class T>(T) {
    emit_comparison<T>(b, result, b.source<T>(1), b.source<T>(2), outcomes);
  });
  return answers;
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

// The second predicate of a pair is that of the second lane, or else the opposite of the first.
void decode_setp(Builder& b) {
  const int logic = b.take_any({"and", "or", "xor"});
  const Argument& results = b.argument(0);
  const bool is_pair = results.kind == Argument::kPair;
  const bool is_plain = logic < 0 && !is_pair && b.count() == 3;
  const auto answers = compare(b, is_plain ? b.target(0) : b.temporary());
  if (is_plain) return;
  const Operand other = read_joined(b, logic);
  combine(b, b.target(is_pair ? results.items[0] : results), answers[0], false, logic, other);
  if (is_pair)
    combine(b, b.target(results.items[1]), answers.back(), answers.size() == 1, logic, other);
}

void decode_set(Builder& b) {
  const auto narrow = b.take_narrow();
  const Type plain = narrow ? Type{} : b.take_type();
  const int logic = b.take_any({"and", "or", "xor"});
  const auto answers = compare(b, b.temporary());
  const Operand other = read_joined(b, logic);
  const bool fills_word = answers.size() == 1 && plain.bytes == 4;
  const std::uint32_t truth = narrow                       ? narrow->write(1)
                              : plain.kind == Type::kFloat ? to_bits(1.0F)
                              : fills_word                 ? ~0U
                                                           : 0xFFFF;
  for (const Operand answer : answers) combine(b, answer, answer, false, logic, other);
  b.emit_pure([](bool low, bool high,
                 std::uint32_t bits) { return (low ? bits : 0) | (high ? bits << 16 : 0); },
              b.target(0), answers[0], answers.size() == 2 ? answers[1] : Operand{},
              constant(truth));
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
