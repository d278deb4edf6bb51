// Whose verbs libraries a root has: Mellanox OFED's, rdma-core's, or some of each.
#pragma once

#include "client/cli/doctor/findings.hpp"

namespace rgpu::cli::doctor {

struct Hardware {
  bool has_pvrdma = false;
  bool has_rdma = false;
};

void check_verbs_packages(const std::string& root, Hardware hardware, Findings& findings);

}  // namespace rgpu::cli::doctor
