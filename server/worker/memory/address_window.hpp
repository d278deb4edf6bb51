// Where a worker's mappings lie, and so its device addresses. The client keeps that range free.
#pragma once

#include <cstdint>

#include "proto/api/driver/tables/driver.h"

namespace rgpu::worker {

// Makes this process's later mappings avoid the places where MPI launchers put their shared memory.
// It must come before the driver is loaded.
void map_away_from_launchers();

// Keeps the driver off the low addresses before `start`, which the client uses.
void block_low_addresses(std::uint64_t start);

// Empty if this process maps where ordinary ones do.
rgpuWindow find_window();

}  // namespace rgpu::worker
