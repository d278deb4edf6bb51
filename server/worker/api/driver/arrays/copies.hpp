// Strided copies between their wire form and the driver's.
#pragma once

#include "proto/api/driver/strided_copy.hpp"
#include "server/worker/dispatch/request.hpp"

namespace rgpu::worker {

// Looks up the arrays, and makes sure that the driver takes neither end for this process's
// pageable memory. Throws Rejection.
StridedCopy decode_copy(Request& request, StridedCopy copy);

// Gives the arrays their names.
StridedCopy encode_copy(Request& request, StridedCopy copy);

}  // namespace rgpu::worker
