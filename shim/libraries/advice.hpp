// cuBLASLt's heuristic gives only algorithms that support the product that it was asked about, each
// with the workspace that it needs. So it has checked the sizes of a product that follows its
// advice.
#pragma once

#include "shim/libraries/invocation.hpp"

namespace rgpu::shim::libraries {

// After the heuristic has answered.
void note_advice(const Invocation& heuristic);

// Whether the algorithm was proposed for the same descriptors, and has its workspace.
bool follows_advice(const Invocation& product);

}  // namespace rgpu::shim::libraries
