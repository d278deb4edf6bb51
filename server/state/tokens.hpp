// The pool's identity, and the tokens that it signs.
#pragma once

#include "proto/trust/token.hpp"
#include "server/state/folder.hpp"

namespace rgpu::state {

// Whose leases are when a server has no tokens.
inline constexpr const char* kDefaultTenant = "default";

// It becomes a folder's name and a metric's label. Throws std::invalid_argument.
void check_tenant(const std::string& name);

std::string token_name(std::uint64_t id);

// The TLS module must be loaded. Throws std::runtime_error or std::invalid_argument.
class Tokens {
 public:
  explicit Tokens(const Folder& folder) : folder_(folder) {}

  // Looks at the disk each time. Once it is so, it stays so.
  bool are_needed();

  // These three need an identity.
  Secret tls_key() const;
  Token check(std::string_view words) const;
  std::uint64_t id_called(std::string_view name) const;

  // Makes the identity, if there is none.
  Token create(const std::string& tenant, std::int64_t expires, std::uint64_t quota_mib);

  void revoke(std::uint64_t id) const;
  bool is_revoked(std::uint64_t id) const;

 private:
  std::uint64_t id_with(std::uint64_t random) const;
  Digest sign(const Token& token) const;

  const Folder& folder_;
  std::optional<Secret> identity_;
};

}  // namespace rgpu::state
