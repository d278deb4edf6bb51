// Which kinds of pooled and mapped memory can be had through a server.
#pragma once

#include "proto/tables/driver/memory.h"
#include "shim/driver/call.hpp"

namespace rgpu::shim {

// Refuses, by name, memory that the host would have to address, and handles that cannot travel.
CUresult check_properties(const Call& call, const rgpuMemoryProperties& properties);

// Lets the server close its descriptors for which the program has closed every copy of ours.
void withdraw_closed_descriptors(Call& call);

}  // namespace rgpu::shim
