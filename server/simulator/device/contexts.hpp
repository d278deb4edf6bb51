// The life of a context, for the calls that make one.
#pragma once

#include "server/simulator/device/call.hpp"

namespace rgpu::cpu {

void activate(Call& call, const std::shared_ptr<Context>& context);
// Waits for its work, and ends all that it holds.
void deactivate(Call& call, Context& context);

const std::shared_ptr<Context>& retain_primary(Call& call, CUdevice device);
void release_primary(Call& call, CUdevice device);

// Waits for the work of the green contexts that were made from this one.
void wait_for_green_contexts(Call& call, const Context& context);

}  // namespace rgpu::cpu
