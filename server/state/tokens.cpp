#include "server/state/tokens.hpp"

#include "proto/base/random.hpp"
#include "proto/base/text.hpp"
#include "proto/control/cli/words.hpp"
#include "proto/control/small_file.hpp"
#include "proto/trust/tls.hpp"

namespace rgpu::state {
namespace {

using control::Writing;

constexpr std::string_view kIdentityHeading = "rgpu pool identity 1";
constexpr std::string_view kRemedy = ". Ask the pool's administrator for a new one";

}  // namespace

void check_tenant(const std::string& name) {
  constexpr std::size_t kLongest = 63;
  auto is_plain = [](unsigned char letter) { return letter < 128 && std::isalnum(letter) != 0; };
  auto is_allowed = [&](char letter) {
    return is_plain(letter) || letter == '.' || letter == '_' || letter == '-';
  };
  if (name.empty() || name.size() > kLongest || !is_plain(name.front()) ||
      !std::ranges::all_of(name, is_allowed)) {
    throw std::invalid_argument(text("--tenant takes up to ", kLongest,
                                     " letters, digits, '.', '_' ",
                                     "and '-', with a letter or a digit first, not '", name, "'"));
  }
  if (name == kDefaultTenant) {
    throw std::invalid_argument(
        "the tenant 'default' stands for clients without tokens. Choose another name");
  }
}

bool Tokens::are_needed() {
  const std::filesystem::path path = folder_.path() / "identity";
  if (!std::filesystem::exists(std::filesystem::symlink_status(path))) return identity_.has_value();
  const std::string content = control::read_small_file(path);
  const auto secret =
      content.starts_with(kIdentityHeading)
          ? from_hex(trimmed(std::string_view(content).substr(kIdentityHeading.size())))
          : std::nullopt;
  if (!secret || secret->size() != sizeof(Secret)) {
    throw std::runtime_error(text(path.string(), " is not a pool's identity of format 1. Copy it ",
                                  "again from another server of the pool"));
  }
  if (const auto found = value_in<Secret>(*secret); found != identity_) {
    identity_ = found;
    signed_ = {};
    signed_of_ = 0;
  }
  return true;
}

bool Tokens::close_identity_to_others() const {
  namespace fs = std::filesystem;
  const fs::path path = folder_.path() / "identity";
  auto allows = [](const fs::path& file, fs::perms right) {
    return (fs::status(file).permissions() & right) != fs::perms::none;
  };
  if (!allows(path, fs::perms::others_read) || !allows(folder_.path(), fs::perms::others_exec))
    return false;
  std::error_code error;
  fs::permissions(path, fs::perms::owner_read | fs::perms::owner_write, error);
  if (!error) return true;
  throw std::runtime_error(
      text("every user may read ", path.string(), ", and so make tokens. Give it mode 600"));
}

Secret Tokens::tls_key() const { return derive(identity_.value(), "TLS identity"); }

Digest Tokens::sign(const Token& token) const {
  return derive(identity_.value(), "token", {token.claims().bytes()});
}

// Its last two bytes are a check of the others, so that any server of the pool can tell a mistyped
// one.
std::uint64_t Tokens::id_with(std::uint64_t random) const {
  const std::uint64_t first = random << 16 >> 16;
  const Digest check = derive(identity_.value(), "token id", {bytes_of(first)});
  return first | std::uint64_t{check[0]} << 48 | std::uint64_t{check[1]} << 56;
}

std::uint64_t Tokens::id_called(std::string_view name) const {
  if (const auto id = id_in(trimmed(name)); id && identity_ && *id == id_with(*id)) return *id;
  throw std::invalid_argument(text("no token of this pool has ",
                                   name.size() <= 20 ? text("the id '", name, "'") : "that id",
                                   ". See rgpud token list"));
}

Token Tokens::issue(const std::string& tenant, std::int64_t expires,
                    std::uint64_t quota_mib) const {
  Token token{id_with(random_value<std::uint64_t>()), expires, quota_mib, tenant,
              tls::public_key(tls_key())};
  token.signature = sign(token);
  return token;
}

Token Tokens::create(const std::string& tenant, std::int64_t expires, std::uint64_t quota_mib) {
  if (!are_needed()) {
    control::write_small_file(
        folder_.path() / "identity",
        text(kIdentityHeading, "\n", to_hex(bytes_of(random_value<Secret>())), "\n"),
        Writing::kOnce);
    are_needed();
  }
  Token token = issue(tenant, expires, quota_mib);
  stored::Token record;
  record.set_tenant(tenant);
  record.set_created(control::seconds_since_1970());
  record.set_expires(expires);
  record.set_quota_mib(quota_mib);
  control::write_small_file(folder_.path() / "tokens" / token_name(token.id),
                            record.SerializeAsString(), Writing::kDurable);
  return token;
}

Token Tokens::authenticate(std::string_view words) const {
  Token token;
  try {
    token = Token::parse(words);
  } catch (const std::invalid_argument& error) {
    throw std::runtime_error(text("the token is not valid: ", error.what(), kRemedy));
  }
  if (!same_secret(bytes_of(sign(token)), bytes_of(token.signature))) {
    throw std::runtime_error(text("the token is not valid: this pool did not sign it", kRemedy));
  }
  return token;
}

Token Tokens::check(std::string_view words) const {
  Token token = authenticate(words);
  const std::string which = text("the token ", token_name(token.id), " of tenant ", token.tenant);
  if (revoked_.contains(token.id)) throw std::runtime_error(text(which, kIsRevoked));
  if (token.expires != 0 && control::seconds_since_1970() >= token.expires) {
    throw std::runtime_error(
        text(which, " expired at ", control::time_text(token.expires), kRemedy));
  }
  return token;
}

Digest Tokens::sign_revocation(std::uint64_t id) const {
  return derive(identity_.value(), "revocation", {bytes_of(id)});
}

TokenIds Tokens::ids_of(const control::Revocations& carried) const {
  TokenIds ids;
  for (const auto& [id, signature] : carried) {
    if (!same_secret(bytes_of(signature), bytes_of(sign_revocation(id))))
      throw std::runtime_error("it brought a revocation that this pool did not sign");
    ids.insert(id);
  }
  return ids;
}

Token Tokens::errand_token() const { return issue("rgpud", 1, 0); }

// Signatures are not stored, since every server of the pool can make them.
const Tokens::Signed& Tokens::revocations() {
  const TokenIds& ids = revoked_.all();
  if (std::exchange(signed_of_, ids.size()) == ids.size()) return signed_;
  for (const std::uint64_t id : ids) {
    if (!signed_.all.contains(id)) signed_.all[id] = sign_revocation(id);
  }
  signed_.digest = control::digest_of(signed_.all);
  return signed_;
}

}  // namespace rgpu::state
