// Which kinds of pooled and mapped memory can be had through a server.
#pragma once

#include "client/call/call.hpp"
#include "proto/api/driver/tables/memory.h"

namespace rgpu::shim {

// Refuses, by name, memory that the host would have to address, and handles that cannot travel.
CUresult check_properties(const Call& call, const rgpuMemoryProperties& properties);

// Lets the server close its descriptors for which the program has closed every copy of ours.
void withdraw_closed_descriptors(Call& call);

}  // namespace rgpu::shim
