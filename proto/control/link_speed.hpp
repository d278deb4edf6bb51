// What this machine's end of a link could do.
#pragma once

#include <cstdint>

namespace rgpu::control {

// The speed of the network interface that a TCP socket goes through; 0 if it is not known.
std::uint32_t link_megabits(int socket);

// Whether an RDMA port is up.
bool has_rdma();

}  // namespace rgpu::control
