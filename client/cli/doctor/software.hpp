// Whether the pool can run a program, or what an image has.
#pragma once

#include "client/cli/doctor/pool.hpp"

namespace rgpu::cli::doctor {

void check_program(const std::string& program, const std::vector<Server>& pool, Findings& findings);
void check_files(const std::string& root, const std::vector<Server>& pool, Findings& findings);

}  // namespace rgpu::cli::doctor
