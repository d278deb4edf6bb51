// A device's UUID, as NVIDIA's tools write it after "GPU-" or "MIG-".
#pragma once

#include <string>
#include <string_view>

namespace rgpu {

// `bytes` has 16.
inline std::string uuid_digits(const char* bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string words;
  for (int place = 0; place < 16; ++place) {
    const auto byte = static_cast<unsigned char>(bytes[place]);
    if (place >= 4 && place <= 10 && place % 2 == 0) words += '-';
    words += {kDigits[byte / 16], kDigits[byte % 16]};
  }
  return words;
}

}  // namespace rgpu
