// What each link gives its two ends.
#pragma once

#include <memory>

#include "proto/link/channel.hpp"
#include "proto/link/registrar.hpp"

namespace rgpu {

struct Channels {
  std::unique_ptr<Channel> commands;
  std::unique_ptr<Channel> side;
};

struct ClientEnd : Channels {
  std::unique_ptr<Registrar> registrar{};  // null without regions
};

// A link that is not there at all, as opposed to one that is there and does not work.
class Absent : public LinkError {
  using LinkError::LinkError;
};

}  // namespace rgpu
