// Moves checked blocks to a server's GPU, and compares RDMA with TCP.
#pragma once

#include "client/cli/doctor/pool.hpp"

namespace rgpu::cli::doctor {

void check_transfer(const Options& options, const std::vector<Server>& servers, bool has_rdma,
                    Findings& findings);

}  // namespace rgpu::cli::doctor
