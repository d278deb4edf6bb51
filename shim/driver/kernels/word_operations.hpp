// Streams that write words of memory, or wait for them.
#pragma once

#include "client/call/call.hpp"

namespace rgpu::shim {

// Maps the pinned memory that they name.
CUresult expose_operations(Call& call, const CUstreamBatchMemOpParams* operations, unsigned count);

}  // namespace rgpu::shim
