#include "proto/redaction.hpp"

#include <algorithm>

namespace rgpu {
namespace {

// Empty if there is none. A token has at least 186 digits, and no common digest has over 128.
std::string_view first_token_in(std::string_view words) {
  constexpr std::string_view kDigits = "0123456789abcdefABCDEF";
  constexpr std::size_t kFewestAfterPrefix = 32;
  constexpr std::size_t kFewestAlone = 129;
  for (std::size_t start = 0, end = 0; (start = words.find_first_of(kDigits, end)) != words.npos;) {
    end = std::min(words.find_first_not_of(kDigits, start), words.size());
    const std::size_t prefix =
        words.substr(0, start).ends_with(kTokenPrefix) ? kTokenPrefix.size() : 0;
    if (end - start >= (prefix != 0 ? kFewestAfterPrefix : kFewestAlone))
      return words.substr(start - prefix, end - start + prefix);
  }
  return {};
}

}  // namespace

bool has_token(std::string_view words) noexcept { return !first_token_in(words).empty(); }

std::string without_tokens(std::string_view words) {
  std::string shown;
  for (std::string_view token; !(token = first_token_in(words)).empty();) {
    const std::size_t before = token.data() - words.data();
    shown.append(words.substr(0, before)).append("(a token)");
    words.remove_prefix(before + token.size());
  }
  return shown.append(words);
}

}  // namespace rgpu
