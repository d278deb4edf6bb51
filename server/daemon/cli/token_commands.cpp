#include "server/daemon/cli/token_commands.hpp"

#include <sys/stat.h>

#include <nlohmann/json.hpp>

#include "proto/base/text.hpp"
#include "proto/control/cli/status_views.hpp"
#include "server/common/places.hpp"
#include "server/daemon/cli/announcement.hpp"
#include "server/daemon/cli/orders.hpp"

namespace rgpu::daemon {
namespace {

using control::Json;
using IfAbsent = state::Folder::IfAbsent;

// A token that another server made has no record here, and is listed once it is revoked.
Json describe(const std::string& id, const stored::Token& record, bool is_revoked) {
  auto time = [](std::int64_t seconds) {
    return seconds != 0 ? Json(control::time_text(seconds)) : Json();
  };
  const bool has_expired =
      record.expires() != 0 && record.expires() <= control::seconds_since_1970();
  return {{"id", id},
          {"tenant", !record.tenant().empty() ? Json(record.tenant()) : Json()},
          {"state", is_revoked    ? "revoked"
                    : has_expired ? "expired"
                                  : "valid"},
          {"created", time(record.created())},
          {"expires", time(record.expires())},
          {"quota_mib", record.quota_mib() != 0 ? Json(record.quota_mib()) : Json()}};
}

// A shell makes the file of `> vision.token` readable by all, tenants' workers included.
void close_output_to_others() {
  struct stat file {};
  if (fstat(STDOUT_FILENO, &file) == 0 && S_ISREG(file.st_mode) && file.st_size == 0)
    fchmod(STDOUT_FILENO, file.st_mode & S_IRWXU);
}

}  // namespace

void create_token(const Options& options, const NewToken& wanted) {
  if (wanted.lifetime == std::chrono::seconds(0))
    throw std::invalid_argument("--expires is 0. Leave it out for a token that does not expire");
  state::check_tenant(wanted.tenant);
  tls::load(parts_folder() / tls::kModuleFile);
  const state::Folder folder = folder_of(options, IfAbsent::kMake);
  state::Audit audit(options.audit_path());
  const std::int64_t expires =
      wanted.lifetime ? control::seconds_since_1970() + wanted.lifetime->count() + 1 : 0;
  const Token token = state::Tokens(folder).create(wanted.tenant, expires, wanted.quota_mib);
  audit.note("token_created",
             {{"token", token_name(token.id)}, {"tenant", token.tenant}, {"user", text(getuid())}});
  close_output_to_others();
  control::print_secret(token.str() + "\n");
}

void list_tokens(const Options& options, bool as_json) {
  const state::Folder folder = folder_of(options, IfAbsent::kFail);
  std::map<std::string, std::pair<stored::Token, bool>> known;
  for (const auto& path : folder.entries("tokens"))
    state::read_record(path, known[path.filename()].first);
  for (const auto& path : folder.entries("revoked")) known[path.filename()].second = true;
  std::multimap<std::int64_t, Json> by_age;
  for (const auto& [id, entry] : known)
    by_age.emplace(entry.first.created(), describe(id, entry.first, entry.second));

  Json tokens = Json::array();
  control::Table table{{"ID", "TENANT", "STATE", "CREATED", "EXPIRES", "QUOTA"}};
  for (const auto& [created, token] : by_age) {
    tokens.push_back(token);
    auto& row = table.emplace_back();
    for (const Json& value : token)
      row.push_back(value.is_null()     ? "-"
                    : value.is_string() ? value.get<std::string>()
                                        : value.dump() + " MiB");
  }
  control::print(as_json ? control::json_text({{"tokens", tokens}}) : control::aligned(table));
}

void revoke_token(const Options& options, const std::string& name,
                  const std::vector<Address>& servers) {
  const state::Folder folder = folder_of(options, IfAbsent::kFail);
  state::Tokens tokens(folder);
  tokens.are_needed();
  const std::uint64_t id = tokens.id_called(name);
  const std::string revoked = text("token ", token_name(id), " is revoked");
  std::string failures;
  try {
    tokens.revoked().add({id});
    state::Audit(options.audit_path())
        .note("token_revoked", {{"token", token_name(id)}, {"user", text(getuid())}});
    give_order(folder, control::Order::READ_TOKENS, {});
  } catch (const std::runtime_error& error) {
    if (servers.empty()) throw;
    failures = text("\n  ", folder.path().string(), ": ", error.what());
  }
  if (servers.empty()) {
    return control::print(revoked +
                          " here. Other servers learn it from clients, or at once with "
                          "--server_list\n");
  }
  for (const auto& [server, failure] : announce_revocation(tokens, id, servers)) {
    if (failure.empty()) {
      control::print(text(revoked, " on ", server, "\n"));
    } else {
      failures += text("\n  ", server, ": ", failure);
    }
  }
  if (failures.empty()) return;
  throw std::runtime_error(text("these may still take the token, until a client tells them. Mend ",
                                "the cause, and run this again:", failures));
}

}  // namespace rgpu::daemon
