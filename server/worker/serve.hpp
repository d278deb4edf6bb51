// Runs one client process's calls, from its link's start to its end.
#pragma once

#include <functional>

#include "server/worker/worker.hpp"

namespace rgpu::worker {

// The client's pings are answered while the driver loads. After Link::take_process() this never
// returns. Otherwise it does when the link has ended, if no call is still waiting for the client.
void serve_link(Worker& worker, const std::string& rdma_port,
                const std::function<std::unique_ptr<const Driver>()>& load_driver);

}  // namespace rgpu::worker
