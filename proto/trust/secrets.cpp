#include "proto/trust/secrets.hpp"

#include "proto/base/number.hpp"

namespace rgpu {
namespace {

Digest hash_padded(const Secret& key, std::uint8_t pad, Bytes message) {
  std::array<std::uint8_t, 64> block{};
  std::copy(key.begin(), key.end(), block.begin());
  for (std::uint8_t& byte : block) byte ^= pad;
  Buffer all;
  all.put(block);
  all.append(message);
  return sha256(all.bytes());
}

}  // namespace

Digest hmac(const Secret& key, Bytes message) {
  return hash_padded(key, 0x5c, bytes_of(hash_padded(key, 0x36, message)));
}

Secret derive(const Secret& secret, std::string_view label, std::initializer_list<Bytes> context) {
  Buffer message;
  message.put_sized(bytes_in(label));
  for (const Bytes part : context) message.put_sized(part);
  return hmac(secret, message.bytes());
}

bool same_secret(Bytes a, Bytes b) {
  if (a.size() != b.size()) return false;
  std::byte difference{};
  for (std::size_t i = 0; i < a.size(); ++i) difference |= a[i] ^ b[i];
  return difference == std::byte{};
}

std::string to_hex(Bytes bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string digits;
  for (const std::byte byte : bytes) {
    const auto value = std::to_integer<unsigned>(byte);
    digits += {kDigits[value / 16], kDigits[value % 16]};
  }
  return digits;
}

std::optional<std::string> from_hex(std::string_view digits) {
  if (digits.size() % 2 != 0) return std::nullopt;
  std::string bytes;
  for (; !digits.empty(); digits.remove_prefix(2)) {
    const auto value = whole_number<std::uint8_t>(digits.substr(0, 2), 16);
    if (!value) return std::nullopt;
    bytes += static_cast<char>(*value);
  }
  return bytes;
}

}  // namespace rgpu
