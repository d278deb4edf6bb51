// Integer arithmetic on the bytes or halves of a word.
#include <algorithm>
#include <cstdlib>

#include "server/simulator/device/ptx/builder.hpp"

namespace rgpu::cpu::ptx {
namespace {

using U32 = std::uint32_t;

struct Parts {
  std::uint8_t bits = 0;
  bool is_signed = false;

  std::int32_t of(U32 word, U32 index) const {
    word <<= 32 - (index + 1) * bits;
    return is_signed ? static_cast<std::int32_t>(word) >> (32 - bits)
                     : static_cast<std::int32_t>(word >> (32 - bits));
  }
  U32 mask() const { return (1U << bits) - 1; }
  std::int32_t clamp(std::int32_t value) const {
    const std::int32_t lowest = is_signed ? -(1 << (bits - 1)) : 0;
    return std::clamp(value, lowest, lowest + static_cast<std::int32_t>(mask()));
  }
};

Parts take_parts(Builder& b, std::uint8_t bits) {
  const Type type = b.take_type();
  if (type.bytes != 4 || type.kind == Type::kFloat) throw Unsupported{};
  return {bits, type.kind == Type::kSigned};
}

enum Operation : std::uint8_t { kAdd, kSubtract, kAverage, kDistance, kMin, kMax, kMultiply };

struct Form {
  Parts result, left, right;
  Operation operation = kAdd;
  enum : std::uint8_t { kWraps, kSaturates, kSums, kSumsHighBytes } ending = kWraps;
};

U32 on_parts(U32 a, U32 b, U32 c, std::uint64_t packed_form) {
  const auto form = std::bit_cast<Form>(packed_form);
  const bool sums = form.ending >= Form::kSums;
  if (form.ending == Form::kSumsHighBytes) b >>= 16;
  U32 result = sums ? c : 0;
  for (U32 i = 0; i < 32U / form.left.bits; ++i) {
    const std::int32_t x = form.left.of(a, i);
    const std::int32_t y = form.right.of(b, i);
    std::int32_t value =
        form.operation == kMultiply
            ? x * y
            : std::array{x + y,           x - y,          (x + y + (x + y >= 0 ? 1 : 0)) >> 1,
                         std::abs(x - y), std::min(x, y), std::max(x, y)}[form.operation];
    if (form.ending == Form::kSaturates) value = form.result.clamp(value);
    result += sums ? value : (value & form.result.mask()) << i * form.result.bits;
  }
  return result;
}

void emit(Builder& b, const Form& form) {
  b.compute([](U32 x, U32 y, U32 z, std::uint64_t how) { return on_parts(x, y, z, how); },
            {std::bit_cast<std::uint64_t>(form)});
}

template <Operation kOperation, int kPartBits>
void decode_video(Builder& b) {
  Form form{take_parts(b, kPartBits), take_parts(b, kPartBits), take_parts(b, kPartBits),
            kOperation};
  form.ending = static_cast<decltype(form.ending)>(b.take_any({"sat", "add"}) + 1);
  for (std::size_t i = 0; i < b.count(); ++i) {
    if (b.argument(i).name.find('.') != std::string_view::npos) throw Unsupported{};  // a selector
  }
  emit(b, form);
}

template <int kLeftBits>
void decode_dot(Builder& b) {
  const bool is_high = kLeftBits == 16 && b.take_one({"lo", "hi"}) == 1;
  emit(b, {{},
           take_parts(b, kLeftBits),
           take_parts(b, 8),
           kMultiply,
           is_high ? Form::kSumsHighBytes : Form::kSums});
}

template <Operation kOperation>
void decode_halves(Builder& b) {
  const Parts parts{16, b.take_one({"u16x2", "s16x2"}) == 1};
  b.compute([](U32 x, U32 y, std::uint64_t how) { return on_parts(x, y, 0, how); },
            {std::bit_cast<std::uint64_t>(Form{parts, parts, parts, kOperation})});
}

}  // namespace

void add_packed_ops(Decoders& decoders) {
  auto& op = decoders.any;
  op["dp4a"] = decode_dot<8>;
  op["dp2a"] = decode_dot<16>;
  op["vadd2"] = decode_video<kAdd, 16>;
  op["vadd4"] = decode_video<kAdd, 8>;
  op["vsub2"] = decode_video<kSubtract, 16>;
  op["vsub4"] = decode_video<kSubtract, 8>;
  op["vavrg2"] = decode_video<kAverage, 16>;
  op["vavrg4"] = decode_video<kAverage, 8>;
  op["vabsdiff2"] = decode_video<kDistance, 16>;
  op["vabsdiff4"] = decode_video<kDistance, 8>;
  op["vmin2"] = decode_video<kMin, 16>;
  op["vmin4"] = decode_video<kMin, 8>;
  op["vmax2"] = decode_video<kMax, 16>;
  op["vmax4"] = decode_video<kMax, 8>;
  decoders.halves["add"] = decode_halves<kAdd>;
  decoders.halves["min"] = decode_halves<kMin>;
  decoders.halves["max"] = decode_halves<kMax>;
}

}  // namespace rgpu::cpu::ptx
