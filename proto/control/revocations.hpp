// Revocations as they travel. Each is a token's id and a keyed hash of it that only the pool's
// identity gives, so any client may carry one to a server that lacks it, and none can make one up.
#pragma once

#include <map>

#include "proto/trust/secrets.hpp"

namespace rgpu::control {

using Revocations = std::map<std::uint64_t, Digest>;

// So many fit in a request, beside a token.
inline constexpr std::size_t kRevocationsInPage = 256;

// At most `most` of them, from this id on.
std::string packed(const Revocations& all, std::uint64_t from = 0, std::size_t most = SIZE_MAX);

// Throws ProtocolError.
Revocations unpacked(std::string_view bytes);

// Empty if there are none.
std::string digest_of(const Revocations& all);

}  // namespace rgpu::control
