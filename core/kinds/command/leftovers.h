#pragma once

#include "core/base/subprocess.h"
#include "core/kernel/cgroups.h"

// The processes that a command leaves behind.
namespace runslot {

// Call this when the first process has ended. The processes that it has left may go on, unless the
// job was told to end.
void awaitLastProcess(const Cgroup& cgroup, SignalForwarder& first, bool was_killed,
                      const std::function<bool()>& is_empty, const std::function<void()>& on_kill);

// The reaper's main loop. Passes signals on to the first process, reaps all processes, and exits
// with the first one's code. So a reaper that has died of a signal was itself killed.
[[noreturn]] void reapTree(const Cgroup& tree, pid_t first);

// For the parent of a reaper that was killed: kills the orphans that it has inherited from the
// reaper.
void killOrphansBut(const std::vector<pid_t>& kept);

}  // namespace runslot
