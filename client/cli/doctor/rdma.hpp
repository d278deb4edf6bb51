// This machine's way to an RDMA port, from the PCI bus up.
#pragma once

#include "client/cli/doctor/findings.hpp"
#include "client/cli/options.hpp"

namespace rgpu::cli::doctor {

// Returns whether a port can be used. `root` has the verbs packages to judge; empty is this one.
bool check_rdma(const Options& options, const std::string& root, Findings& findings);

}  // namespace rgpu::cli::doctor
