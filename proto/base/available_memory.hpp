// The kernel grants more memory than it has, and kills a process that then uses it.
#pragma once

#include <cstddef>

namespace rgpu {

// How many more bytes this process can use, by the machine's figures and its cgroup's.
std::size_t available_memory();

}  // namespace rgpu
