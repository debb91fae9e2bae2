#pragma once

#include "core/store/state_dir.h"

namespace runslot {

// The first move of a process between cgroups waits about 10 ms for the kernel, and moves that
// follow it closely do not. On cgroup v1, a short-lived process named runslot-primer makes such a
// move, so that the wait passes while runc starts up. On v2 that is impossible, since an envelope
// with a child takes no process. Never throws.
void primeCgroupMoves(const StateDir& dir, const Run& run);

}  // namespace runslot
