#include "server/worker/link/accept.hpp"

#include "proto/link/shm/link.hpp"
#include "proto/link/verbs/link.hpp"
#include "proto/trust/tls_stream.hpp"
#include "server/common/log.hpp"
#include "server/worker/config.hpp"

namespace rgpu::worker {
namespace {

Accepted on_tcp(Fd commands, Fd side, bool is_encrypted, const std::array<Secret, 2>& keys) {
  auto channel = [&](Fd socket, const Secret& key) {
    return tls::channel_on(std::move(socket), tls::Role::kLinkServer,
                           is_encrypted ? std::optional(key) : std::nullopt);
  };
  return {{channel(std::move(commands), keys[0]), channel(std::move(side), keys[1])}};
}

verbs::Options verbs_options(const std::string& port) {
  verbs::Options options = verbs::Options::from_environment(port);
  options.warn = log::write_warning;
  return options;
}

Accepted on_verbs(verbs::WorkerEnd end) {
  log::info("RDMA from ", end.description);
  return {{std::move(end.commands), std::move(end.side)}, Fd(), std::move(end.engine)};
}

}  // namespace

Accepted accept_link(std::string_view transport, std::vector<Fd> sockets,
                     const std::string& rdma_port) {
  Fd socket = std::move(sockets.at(0));
  if (transport == "tcp") {
    return on_tcp(std::move(socket), std::move(sockets.at(1)), config().is_encrypted,
                  config().tls_keys);
  }
  if (transport != "shm")
    return on_verbs(
        verbs::accept({std::move(socket), config().tls_keys[0]}, verbs_options(rdma_port)));
  shm::WorkerEnd end = shm::accept(std::move(socket));
  return {{std::move(end.commands), std::move(end.side)}, std::move(end.file)};
}

Accepted accept_again(const Return& how, std::vector<Fd> sockets, const std::string& rdma_port,
                      const std::shared_ptr<verbs::Device>& card) {
  if (how.is_verbs != 0)
    return on_verbs(verbs::accept_again({std::move(sockets.at(0)), how.tls_keys[0]},
                                        verbs_options(rdma_port), card));
  return on_tcp(std::move(sockets.at(0)), std::move(sockets.at(1)), how.is_encrypted != 0,
                how.tls_keys);
}

}  // namespace rgpu::worker
