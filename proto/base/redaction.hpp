// Keeps tokens out of messages, which often repeat what the user has typed.
#pragma once

#include <string>
#include <string_view>

namespace rgpu {

inline constexpr std::string_view kTokenPrefix = "rgpu1_";

// Also finds one that has lost its prefix or its end in copying.
bool has_token(std::string_view words) noexcept;

std::string without_tokens(std::string_view words);

}  // namespace rgpu
