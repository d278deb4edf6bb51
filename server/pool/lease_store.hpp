// Leases in the state folder. Without one, these do nothing. A failure is logged: the lease then
// only does not outlast a restart.
#pragma once

#include "server/pool/model.hpp"

namespace rgpu::pool {

void store(Pool& pool, const Lease& lease);
void remove_from_store(const Pool& pool, const Lease& lease);

// Puts the stored leases into the pool, with those of their workers that still run.
void restore_leases(Pool& pool);

// In clock ticks since the boot; 0 if the process has gone.
std::uint64_t start_time_of(pid_t process);

}  // namespace rgpu::pool
