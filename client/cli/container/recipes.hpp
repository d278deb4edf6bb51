// Files for those who start or build containers themselves.
#pragma once

#include <string>

namespace rgpu::cli {

// Mends the image, and installs the client. Throws std::invalid_argument.
std::string dockerfile(const std::string& image);

// For the Container Device Interface: this installation, and this machine's RDMA devices.
std::string cdi_spec();

}  // namespace rgpu::cli
