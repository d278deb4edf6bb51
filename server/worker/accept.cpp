#include "server/worker/accept.hpp"

#include "proto/link/shm/link.hpp"
#include "proto/link/tcp/stream.hpp"
#include "proto/link/verbs/link.hpp"
#include "server/log.hpp"

namespace rgpu::worker {

Accepted accept_link(std::string_view transport, const std::string& rdma_port) {
  Fd socket = Fd::out_of_the_way(3);
  if (transport == "tcp") {
    return {{tcp::channel_on(std::move(socket)), tcp::channel_on(Fd::out_of_the_way(4))}};
  }
  if (transport == "shm") {
    shm::WorkerEnd end = shm::accept(std::move(socket));
    return {{std::move(end.commands), std::move(end.side)}, std::move(end.file)};
  }
  verbs::Options options = verbs::Options::from_environment(rdma_port);
  options.warn = log::write_warning;
  verbs::WorkerEnd end = verbs::accept(std::move(socket), options);
  log::info("RDMA from ", end.description);
  return {{std::move(end.commands), std::move(end.side)}, Fd(), std::move(end.mover)};
}

}  // namespace rgpu::worker
