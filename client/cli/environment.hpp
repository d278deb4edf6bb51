// The command's environment: the user's own, with the shim added.
#pragma once

#include <string>

#include <string>

namespace rgpu::cli {

// The shim's path. Throws if it is missing, or if the loader could not be given it.
std::string find_shim();

// Changes this process's environment, for the command to inherit.
void enter_shim_environment(const std::string& shim);

}  // namespace rgpu::cli
