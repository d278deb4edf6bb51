// Device memory that the client holds for the program's next allocations: blocks that a stream has
// freed, and physical allocations or an executable graph made ahead. It is given back before any
// call that allocates otherwise, or that could tell: those that follow memory or all in the tables.
#pragma once

#include "client/call/call.hpp"
#include "proto/api/driver/tables/memory.h"

namespace rgpu::client {

void give_back_all_spare_memory(Call& call);
inline void give_back_spare_memory(Call& call) {
  if (call.session().has_spare_memory) give_back_all_spare_memory(call);
}

// A pool releases memory at a wait, unless its threshold is high enough (cuda.h).
void give_back_at_wait(Call& call);

// What a stream has freed is free for its own later work, as in the driver's pool. The first says
// whether the block is kept, and then the driver is not to free it. The second gives 0 without one.
bool keep_freed_block(Call& call, const Range& block, CUstream stream);
CUdeviceptr take_freed_block(Call& call, HandleId pool, std::size_t size, CUstream stream);

// The pool's figures, of which the driver counts a kept block as used.
void count_as_allocated(Call& call, const Range& block, bool is_new);
void count_as_freed(Call& call, const Range& block);

// Creates more than one when the program creates equal allocations in a row, as an allocator does
// that grows a range. Each that is handed out exists, so a lack of memory shows at its own call.
CUresult create_allocation(Call& call, CUmemGenericAllocationHandle* handle, std::size_t size,
                           const rgpuMemoryProperties& properties);

}  // namespace rgpu::client
