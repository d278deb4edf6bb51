// A discovery that remembers the pool's revocations from one command to the next, so that they also
// reach a server that is never asked together with one that has them.
#pragma once

#include <filesystem>

#include "proto/control/discovery.hpp"

namespace rgpu::cli {

using control::Contact;
using control::Line;
using control::Trouble;

class Discovery : public control::Discovery {
 public:
  Discovery(control::Loop& loop, const std::vector<Address>& servers,
            const std::optional<Token>& token);
};

// ~/.local/state/rgpu, or empty if the user has no home.
std::filesystem::path notes_folder();

}  // namespace rgpu::cli
