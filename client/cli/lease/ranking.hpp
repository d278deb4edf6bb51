// Which offer to take: the one on the faster link, and then the tightest fit.
#pragma once

#include "client/cli/options.hpp"
#include "client/cli/pool/discovery.hpp"

namespace rgpu::cli {

// The first of the options' links that looks as if it would work.
client::Transport likely_link(const Contact& contact, const Options& options);

// Empty unless the server's flags leave none of them that does.
std::string why_no_link(const Contact& contact, const Options& options);

// There must be one. For a lease that reserves nothing, the server with the most room wins in place
// of the tightest.
Contact& best_of(std::vector<Contact*> offers, const Options& options);

}  // namespace rgpu::cli
