// Takes a revocation to other servers, over their clients' port.
#pragma once

#include "proto/link/address.hpp"
#include "server/state/tokens.hpp"

namespace rgpu::daemon {

struct Receipt {
  std::string server;
  std::string failure;  // empty if it has stored the revocation
};

// The id must be revoked here. Those that answer also get the earlier revocations that they lack.
std::vector<Receipt> announce_revocation(state::Tokens& tokens, std::uint64_t id,
                                         const std::vector<Address>& servers);

}  // namespace rgpu::daemon
