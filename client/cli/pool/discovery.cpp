#include "client/cli/pool/discovery.hpp"

#include "proto/base/settings.hpp"
#include "proto/control/small_file.hpp"

namespace rgpu::cli {
namespace {

namespace fs = std::filesystem;
using control::Revocations;

// The rest of the file is the digest, and then the revocations.
constexpr std::string_view kRevocationsHeading = "rgpu revocations 1\n";

// Servers would refuse a damaged one, and with it the others on its page.
Revocations read_revocations(const fs::path& path) try {
  const std::string content = control::read_small_file(path);
  Revocations all = control::unpacked(content.substr(kRevocationsHeading.size() + sizeof(Digest)));
  return content.starts_with(text(kRevocationsHeading, control::digest_of(all))) ? all
                                                                                 : Revocations();
} catch (const std::exception&) {
  return {};
}

void write_revocations(const fs::path& path, const Revocations& all) try {
  fs::create_directories(path.parent_path());
  control::write_small_file(
      path, text(kRevocationsHeading, control::digest_of(all), control::packed(all)),
      control::Writing::kFast);
} catch (const std::runtime_error&) {
  // The next command asks the servers again.
}

control::CarriedRevocations noted_revocations(const std::optional<Token>& token) {
  if (!token || notes_folder().empty()) return {};
  const fs::path path = notes_folder() / "revoked" / to_hex(bytes_of(token->pool));
  return {read_revocations(path), std::bind_front(write_revocations, path)};
}

}  // namespace

Discovery::Discovery(control::Loop& loop, const std::vector<Address>& servers,
                     const std::optional<Token>& token)
    : control::Discovery(loop, servers, token, noted_revocations(token)) {}

fs::path notes_folder() {
  const fs::path base = setting("XDG_STATE_HOME");
  const fs::path home = setting("HOME");
  return base.is_absolute() ? base / "rgpu" : home.is_absolute() ? home / ".local/state/rgpu" : "";
}

}  // namespace rgpu::cli
