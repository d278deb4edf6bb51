// Gives a forked child the bytes that pinned memory had at the fork, where the kernel does not: on
// shared memory the child would see its parent's later writes, and on old RDMA stacks nothing.
//
// The parent copies the memory into private mappings, which the child inherits and moves into
// place. A later fork writes only the pages that have changed, so a row of children, such as a data
// loader's, shares one copy. All is under the connection's lock.
#pragma once

#include "client/call/session.hpp"

namespace rgpu::client {

// Before a fork, in the parent.
void take_fork_snapshots(Session& session) noexcept RGPU_LOCKED;

// After it, in the child.
void adopt_fork_snapshots(Session& session) noexcept RGPU_LOCKED;

// Frees the parent's copies, unless its last fork was a moment ago.
void drop_old_fork_snapshots();

}  // namespace rgpu::client
