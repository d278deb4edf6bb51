#include "server/worker/accept.hpp"

#include "proto/link/shm/link.hpp"
#include "proto/link/verbs/link.hpp"
#include "proto/trust/tls_stream.hpp"
#include "server/log.hpp"
#include "server/worker/briefing.hpp"

namespace rgpu::worker {

Accepted accept_link(std::string_view transport, const std::string& rdma_port) {
  Fd socket = Fd::out_of_the_way(kLinkDescriptor);
  Accepted accepted;
  if (transport == "tcp") {
    accepted.channels.commands =
        tls::channel_on(std::move(socket), tls::Role::kLinkServer, tls_key(kLinkDescriptor));
    accepted.channels.side = tls::channel_on(Fd::out_of_the_way(kSideDescriptor),
                                             tls::Role::kLinkServer, tls_key(kSideDescriptor));
  } else if (transport == "shm") {
    shm::WorkerEnd end = shm::accept(std::move(socket));
    accepted.shared_memory = std::move(end.file);
    accepted.channels = std::move(end);
  } else {
    verbs::Options options = verbs::Options::from_environment(rdma_port);
    options.warn = log::write_warning;
    verbs::WorkerEnd end = verbs::accept(std::move(socket), options);
    log::info("RDMA from ", end.description);
    accepted.mover = std::move(end.mover);
    accepted.channels = std::move(end);
  }
  return accepted;
}

}  // namespace rgpu::worker
