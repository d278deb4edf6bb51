#include "proto/base/redaction.hpp"

#include <algorithm>

#include "proto/base/number.hpp"

namespace rgpu {
namespace {

// By the size of its tenant's name, which settles its length: see trust/token.hpp.
bool is_laid_out_as_token(std::string_view digits) {
  constexpr std::size_t kWithoutTenant = 184;
  constexpr std::size_t kSizeAt = 48;
  if (digits.size() <= kWithoutTenant || digits.substr(kSizeAt + 2, 6) != "000000") return false;
  const std::size_t size = leading_number(digits.substr(kSizeAt, 2), 16).value_or(0);
  return digits.size() == kWithoutTenant + 2 * size;
}

// Empty if there is none.
std::string_view first_token_in(std::string_view words) {
  constexpr std::string_view kDigits = "0123456789abcdefABCDEF";
  constexpr std::size_t kFewestAfterPrefix = 32;
  for (std::size_t start = 0, end = 0; (start = words.find_first_of(kDigits, end)) != words.npos;) {
    end = std::min(words.find_first_not_of(kDigits, start), words.size());
    const std::size_t prefix =
        words.substr(0, start).ends_with(kTokenPrefix) ? kTokenPrefix.size() : 0;
    if (prefix != 0 ? end - start >= kFewestAfterPrefix
                    : is_laid_out_as_token(words.substr(start, end - start)))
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
