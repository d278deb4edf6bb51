// Nothing that a worker starts outlives it. A worker leads a process group, which a seccomp filter
// keeps its descendants from leaving, so one signal ends them all. Unlike a cgroup or a pid
// namespace, that needs no privilege, and so works in any container.
#pragma once

#include <sys/types.h>

#include <cstdint>

namespace rgpu::pool {

// For a worker, before its exec. Its descendants inherit the mark, and cannot change it. False if
// the host has no seccomp filters.
bool confine_to_group(std::uint64_t mark);

// For a worker that is running, or that is a child and has not been reaped. No other group can have
// its number then.
void end_group(pid_t worker);

// For a worker of an earlier rgpud that has gone. Its number may have been used again since, so
// this ends the group only if it has no leader, and a member has the mark.
void end_abandoned_group(pid_t worker, std::uint64_t mark);

}  // namespace rgpu::pool
