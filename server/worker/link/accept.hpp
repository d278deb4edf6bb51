// Makes the worker's end of a link from the sockets that rgpud has handed over.
#pragma once

#include <string>

#include "proto/base/fd.hpp"
#include "proto/link/ends.hpp"
#include "proto/link/verbs/rdma_engine.hpp"
#include "server/common/worker_config.hpp"

namespace rgpu::worker {

struct Accepted {
  Channels channels;
  Fd shared_memory{};
  std::unique_ptr<verbs::RdmaEngine> engine{};
};

// `transport` is tcp, shm or rdma. TCP has two sockets, the commands' first, and the others one.
// Their preambles have been read. Throws if the link cannot be made.
Accepted accept_link(std::string_view transport, std::vector<Fd> sockets,
                     const std::string& rdma_port);

// The same for a client that returns. `card` is that of the first link's regions, if it had any.
Accepted accept_again(const Return& how, std::vector<Fd> sockets, const std::string& rdma_port,
                      const std::shared_ptr<verbs::Device>& card);

}  // namespace rgpu::worker
