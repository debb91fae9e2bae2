#pragma once

#include "core/base/subprocess.h"
#include "core/kernel/cgroups.h"

// The processes that a command leaves behind.
namespace runslot {

// The first process has ended. Those that it has left may go on, unless the job was told to end.
void awaitLastProcess(const Cgroup& cgroup, SignalForwarder& first, bool was_killed,
                      const std::function<bool()>& is_empty, const std::function<void()>& on_kill);

// For the reaper of a tree of processes. It passes signals on to the first, reaps them all, and
// then ends as the first did.
[[noreturn]] void reapTree(const Cgroup& tree, pid_t first);

}  // namespace runslot
