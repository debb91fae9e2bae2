#pragma once

#include "core/base/subprocess.h"
#include "core/kernel/cgroups.h"

// The processes that a command leaves behind.
namespace runslot {

// The first process has ended. Those that it has left may go on, unless the job was told to end.
void awaitLastProcess(const Cgroup& cgroup, SignalForwarder& first, bool was_killed,
                      const std::function<bool()>& is_empty, const std::function<void()>& on_kill);

// For the reaper of a tree of processes. It passes signals on to the first, reaps them all, and
// then exits with the first one's code. So a reaper that has died of a signal was killed itself.
[[noreturn]] void reapTree(const Cgroup& tree, pid_t first);

// For the parent of a reaper that was killed, whose tree has fallen to it.
void killOrphansBut(const std::vector<pid_t>& kept);

}  // namespace runslot
