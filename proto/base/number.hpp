// Reads numbers from text, whatever the locale. A number has no sign, prefix or space before it,
// and one that does not fit its type is none.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

namespace rgpu {

// Removes the number from the start of `words`, if there is one.
template <class Number = int>
std::optional<Number> take_number(std::string_view& words, int base = 10) {
  Number number{};
  std::from_chars_result parsed{};
  if constexpr (std::is_floating_point_v<Number>) {
    parsed = std::from_chars(words.begin(), words.end(), number);
  } else {
    parsed = std::from_chars(words.begin(), words.end(), number, base);
  }
  if (parsed.ec != std::errc() || words.starts_with('-')) return std::nullopt;
  words.remove_prefix(parsed.ptr - words.begin());
  return number;
}

// Anything may follow it.
template <class Number = std::uint64_t>
std::optional<Number> leading_number(std::string_view words, int base = 10) {
  return take_number<Number>(words, base);
}

// Nothing may follow it.
template <class Number = std::uint64_t>
std::optional<Number> whole_number(std::string_view digits, int base = 10) {
  const auto number = take_number<Number>(digits, base);
  return digits.empty() ? number : std::nullopt;
}

}  // namespace rgpu
