// A token, format 1: "rgpu1_", then in hex its id, expiry and quota (8 bytes each), its tenant
// (with a 4-byte size), the pool's public key, and a keyed hash of all that. A server needs nothing
// but the pool's identity to check one.
#pragma once

#include "proto/trust/secrets.hpp"

namespace rgpu {

inline constexpr const char* kTokenVariable = "RGPU_TOKEN";
inline constexpr const char* kTokenFileVariable = "RGPU_TOKEN_FILE";

// In each refusal of a token that is.
inline constexpr const char* kIsRevoked = " is revoked. Ask the pool's administrator for a new one";

// An id as people see it.
inline std::string token_name(std::uint64_t id) { return to_hex(bytes_of(id)); }

struct Token {
  std::uint64_t id = 0;
  std::int64_t expires = 0;     // in seconds since 1970; 0 is never
  std::uint64_t quota_mib = 0;  // 0 is no limit
  std::string tenant;
  Digest pool{};
  Digest signature{};

  // What the signature is of.
  Buffer claims() const;

  std::string str() const;

  // Throws std::invalid_argument, whose words do not repeat the token.
  static Token parse(std::string_view words);
};

}  // namespace rgpu
