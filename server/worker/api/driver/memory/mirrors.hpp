// What other calls need of mirrored memory.
#pragma once

#include "server/worker/dispatch/request.hpp"

namespace rgpu::worker {

// For a copy that takes host addresses, where the driver would follow any that it does not know.
// Whether the bytes are the driver's, or the mirror of pageable memory.
bool is_safe_operand(Request& request, CUdeviceptr address, std::size_t size);

CUresult free_with_mirror(Request& request, CUdeviceptr address);

// Runs a call that destroys a module or a library, and with it its managed variables.
CUresult unload_with_mirrors(Request& request, const std::function<CUresult()>& unload);

}  // namespace rgpu::worker
