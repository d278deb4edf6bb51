// Moves between registers, and between address spaces.
#include "server/simulator/device/ptx/builder.hpp"

namespace rgpu::cpu::ptx {
namespace {

using U64 = std::uint64_t;

U64 part_bits(Builder& b, Type type, const Argument& parts) {
  const std::size_t count = parts.items.size();
  if (type.bytes > 8) throw Unsupported{};
  if ((count != 2 && count != 4) || count > type.bytes) b.fail("the parts do not fit the type");
  return type.bytes * 8 / count;
}

void pack(Builder& b, Type type) {
  const auto& parts = b.argument(1).items;
  const U64 bits = part_bits(b, type, b.argument(1));
  Operand whole = b.source(parts.back(), kTypeOf<U64>);
  for (std::size_t i = parts.size() - 1; i-- > 0;) {
    whole = b.emit_pure([](U64 high, U64 low,
                           U64 width) { return high << width | (low & ((U64{1} << width) - 1)); },
                        i == 0 ? b.target(0) : b.temporary(), whole,
                        b.source(parts[i], kTypeOf<U64>), constant(bits));
  }
}

void unpack(Builder& b, Type type) {
  const U64 bits = part_bits(b, type, b.argument(0));
  const Operand whole = b.source(b.argument(1), type);
  U64 position = 0;
  for (const Argument& part : b.argument(0).items) {
    b.emit_pure([](U64 x, U64 at, U64 mask) { return x >> at & mask; }, b.target(part), whole,
                constant(position), constant((U64{1} << bits) - 1));
    position += bits;
  }
}

void decode_mov(Builder& b) {
  const Type type = b.take_type();
  b.expect_count(2);
  const bool unpacks = b.argument(0).kind == Argument::kList;
  const bool packs = b.argument(1).kind == Argument::kList;
  if (packs && unpacks) throw Unsupported{};
  if (packs) return pack(b, type);
  if (unpacks) return unpack(b, type);
  if (type == kTypeOf<bool>) return b.compute([](bool x) { return x; });
  with(Storable{}, type, [&]<class T>(T) { b.compute([](T x) { return x; }); });
}

// The window of the named space; 0 for a space whose addresses are always generic.
U64 take_window(Builder& b) {
  constexpr std::array<U64, 7> kWindows{kSharedWindow, kSharedWindow, kSharedWindow, kLocalWindow};
  return kWindows[b.take_one(
      {"shared", "shared::cta", "shared::cluster", "local", "global", "const", "param"})];
}

void decode_cvta(Builder& b) {
  const bool leaves_generic = b.take("to");
  const U64 window = take_window(b);
  b.take_one({"u64"});
  b.compute([](U64 address, U64 keep, U64 add) { return (address & keep) | add; },
            {window == 0 ? ~U64{0} : ~kWindowMask, leaves_generic ? 0 : window});
}

void decode_isspacep(Builder& b) {
  if (b.take("global")) return b.compute([](U64 address) { return address < kSharedWindow; });
  const U64 window = take_window(b);
  if (window == 0) throw Unsupported{};
  b.compute([](U64 address, U64 wanted) { return (address & kWindowMask) == wanted; }, {window});
}

}  // namespace

void add_move_ops(Decoders& decoders) {
  decoders.any["mov"] = decode_mov;
  decoders.any["cvta"] = decode_cvta;
  decoders.any["isspacep"] = decode_isspacep;
}

}  // namespace rgpu::cpu::ptx
