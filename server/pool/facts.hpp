// What offers say about this machine.
#pragma once

#include <string>
#include <vector>

namespace rgpu::pool {

std::string hostname();

// Names and releases. The disk is looked at once a second at most.
const std::vector<std::pair<std::string, std::string>>& library_releases();

}  // namespace rgpu::pool
