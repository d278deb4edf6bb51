// Makes a verbs link, over a socket whose preamble is sent or read. Both functions prove the link
// before they return, and throw LinkError or ProtocolError.
#pragma once

#include "proto/link/ends.hpp"
#include "proto/link/verbs/mover.hpp"

namespace rgpu::verbs {

struct WorkerEnd : Channels {
  std::unique_ptr<Mover> mover{};  // null without loans
  std::string description{};
};

// `dial` is called only once this end is known to have a port.
ClientEnd connect(const std::function<Fd()>& dial, const Options& options);
WorkerEnd accept(Fd socket, const Options& options);

}  // namespace rgpu::verbs
