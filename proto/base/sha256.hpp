// SHA-256 (FIPS 180-4). It is our own because the shim may need no library but C's, and may run
// no constructor, which OpenSSL's and Nettle's archives bring.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace rgpu {

using Digest = std::array<std::uint8_t, 32>;

// Uses the CPU's SHA instructions if it has them.
Digest sha256(std::span<const std::byte> bytes);
Digest portable_sha256(std::span<const std::byte> bytes);

}  // namespace rgpu
