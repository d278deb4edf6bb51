// Builds messages without iostreams, which are too heavy for a preloaded library.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>
#include <system_error>
#include <type_traits>
#include <vector>

namespace rgpu {

template <class... Parts>
std::string text(const Parts&... parts) {
  std::string out;
  auto append = [&out]<class Part>(const Part& part) {
    if constexpr (std::is_enum_v<Part>) {
      out += std::to_string(static_cast<long long>(part));
    } else if constexpr (std::is_arithmetic_v<Part>) {
      out += std::to_string(part);
    } else {
      out += std::string_view(part);
    }
  };
  (append(parts), ...);
  return out;
}

// There is always one part more than there are separators.
inline std::vector<std::string_view> split(std::string_view words, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t end = 0; end != words.npos;
       words.remove_prefix(end == words.npos ? 0 : end + 1)) {
    end = words.find(separator);
    parts.push_back(words.substr(0, end));
  }
  return parts;
}

inline std::string_view trimmed(std::string_view words) {
  constexpr std::string_view kSpace = " \t\r\n";
  words.remove_prefix(std::min(words.find_first_not_of(kSpace), words.size()));
  return words.substr(0, words.find_last_not_of(kSpace) + 1);
}

inline std::string hex(std::uint64_t value) {
  std::array<char, 16> digits{};
  return "0x" +
         std::string(digits.data(), std::to_chars(digits.begin(), digits.end(), value, 16).ptr);
}

inline std::string errno_text(int number) { return std::generic_category().message(number); }

}  // namespace rgpu
