// `rgpud token …`. Each reports on stdout, and throws std::runtime_error or std::invalid_argument.
#pragma once

#include "server/daemon/cli/options.hpp"

namespace rgpu::daemon {

struct NewToken {
  std::string tenant;
  std::optional<std::chrono::seconds> lifetime{};
  std::uint64_t quota_mib = 0;
};

void create_token(const Options& options, const NewToken& wanted);
void list_tokens(const Options& options, bool as_json);
void revoke_token(const Options& options, const std::string& name,
                  const std::vector<Address>& servers);

}  // namespace rgpu::daemon
