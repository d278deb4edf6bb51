// A free waits for its context's work, and so exchanges all mirrors. If no command has followed the
// last such wait but other frees, there is no work that could read or have written them. So a row
// of frees exchanges them once.
#pragma once

#include "client/call/call.hpp"

namespace rgpu::client {

// For pinned or registered memory that has a mirror: the free's wait, in the range's context, and
// the end of the mirror.
CUresult release_mirror(Call& call, const Range& range);

CUresult free_managed(Call& call, const Range& range);

}  // namespace rgpu::client
