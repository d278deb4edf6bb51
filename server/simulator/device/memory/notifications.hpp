// Tells the program when it has allocated more than a device holds.
#pragma once

#include "server/simulator/device/call.hpp"

namespace rgpu::cpu {

void notify_if_over_budget(Call& call, CUdevice device);

// A stream in no context of the program's, so that none of its calls waits for it.
std::shared_ptr<Stream> private_stream();

}  // namespace rgpu::cpu
