// PTX's types, and the step from one that is named in the text to a C++ type.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace rgpu::cpu::ptx {

// Well-formed PTX that is not executed. An empty `what` means the instruction being decoded.
struct Unsupported {
  std::string what;
};

struct Type {
  enum Kind : std::uint8_t { kUnsigned, kSigned, kFloat, kPredicate };
  Kind kind = kUnsigned;
  std::uint8_t bytes = 0;

  bool operator==(const Type&) const = default;
};

template <class T>
inline constexpr Type kTypeOf{std::is_same_v<T, bool>       ? Type::kPredicate
                              : std::is_floating_point_v<T> ? Type::kFloat
                              : std::is_signed_v<T>         ? Type::kSigned
                                                            : Type::kUnsigned,
                              sizeof(T)};

template <class T>
inline constexpr std::uint32_t kBits = sizeof(T) * 8;

// Takes a name without its dot. Untyped bits count as unsigned.
inline std::optional<Type> type_named(std::string_view name) {
  if (name == "pred") return kTypeOf<bool>;
  if (name.empty()) return std::nullopt;
  const std::string_view bits = name.substr(1);
  std::uint8_t bytes = 1;
  for (const std::string_view width : {"8", "16", "32", "64", "128"}) {
    if (bits == width) {
      if (name[0] == 'b' || name[0] == 'u') return Type{Type::kUnsigned, bytes};
      if (name[0] == 's') return Type{Type::kSigned, bytes};
      if (name[0] == 'f') return Type{Type::kFloat, bytes};
    }
    bytes *= 2;
  }
  return std::nullopt;
}

template <class... Ts>
struct TypeList {};

using Floats = TypeList<float, double>;
using Words = TypeList<std::uint32_t, std::uint64_t>;
using Bits = TypeList<std::uint16_t, std::uint32_t, std::uint64_t>;
using WideIntegers = TypeList<std::uint32_t, std::int32_t, std::uint64_t, std::int64_t>;
using Integers =
    TypeList<std::uint16_t, std::int16_t, std::uint32_t, std::int32_t, std::uint64_t, std::int64_t>;
using Numbers = TypeList<std::uint16_t, std::int16_t, std::uint32_t, std::int32_t, std::uint64_t,
                         std::int64_t, float, double>;
using Storable = TypeList<std::uint8_t, std::int8_t, std::uint16_t, std::int16_t, std::uint32_t,
                          std::int32_t, std::uint64_t, std::int64_t, float, double>;

// Calls `visit` with a value of the listed type that `type` names.
template <class... Ts, class Visitor>
void with(TypeList<Ts...>, Type type, Visitor visit) {
  if (!((type == kTypeOf<Ts> && (visit(Ts{}), true)) || ...)) throw Unsupported{};
}

}  // namespace rgpu::cpu::ptx
