// Which offer to take: the one on the faster link, and then the tightest fit.
#pragma once

#include "client/cli/roll_call.hpp"
#include "client/transport.hpp"

namespace rgpu::cli {

// The first of these that looks as if it would work.
client::Transport likely_link(const Contact& contact,
                              const std::vector<client::Transport>& allowed);

// There must be one. With `reserves` false, the server with the most room wins in place of the
// tightest.
Contact& best_of(std::vector<Contact*> offers, const std::vector<client::Transport>& allowed,
                 bool reserves);

}  // namespace rgpu::cli
