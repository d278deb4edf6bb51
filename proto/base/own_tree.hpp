#pragma once

#include <string>

namespace rgpu {

// The root of the installation that this code is in, whether as a program or as a library.
std::string own_tree();

}  // namespace rgpu
