// The pool's identity, and the tokens and revocations that it signs.
#pragma once

#include "proto/control/revocations.hpp"
#include "proto/trust/token.hpp"
#include "server/state/folder.hpp"
#include "server/state/revoked_ids.hpp"

namespace rgpu::state {

// Whose leases are when a server has no tokens.
inline constexpr const char* kDefaultTenant = "default";

// It becomes a folder's name and a metric's label. Throws std::invalid_argument.
void check_tenant(const std::string& name);

// The TLS module must be loaded. Throws std::runtime_error or std::invalid_argument.
class Tokens {
 public:
  explicit Tokens(const Folder& folder) : folder_(folder), revoked_(folder.path() / "revoked") {}

  // Looks at the disk each time. Once it is so, it stays so.
  bool are_needed();

  // Tenants' workers must not read it. Returns whether others could.
  bool close_identity_to_others() const;

  // These need an identity.
  Secret tls_key() const;
  Token authenticate(std::string_view words) const;  // it may be revoked, or have expired
  Token check(std::string_view words) const;
  std::uint64_t id_called(std::string_view name) const;
  TokenIds ids_of(const control::Revocations& carried) const;  // throws unless it signed them all
  Token errand_token() const;                                  // good only for Gossip

  struct Signed {
    control::Revocations all;
    std::string digest;
  };
  const Signed& revocations();

  // Makes the identity, if there is none.
  Token create(const std::string& tenant, std::int64_t expires, std::uint64_t quota_mib);

  RevokedIds& revoked() { return revoked_; }

 private:
  std::uint64_t id_with(std::uint64_t random) const;
  Token issue(const std::string& tenant, std::int64_t expires, std::uint64_t quota_mib) const;
  Digest sign(const Token& token) const;
  Digest sign_revocation(std::uint64_t id) const;

  const Folder& folder_;
  std::optional<Secret> identity_;
  RevokedIds revoked_;
  Signed signed_;
  std::size_t signed_of_ = 0;  // how many ids were revoked when that was made
};

}  // namespace rgpu::state
