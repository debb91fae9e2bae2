#pragma once

#include "core/kernel/cgroups.h"

// A job's threads. A job chooses how many threads and cgroups it has, so only so many are read.
namespace runslot {

// How many are running or waiting for a CPU just now.
[[nodiscard]] int countRunnable(const Cgroup& cgroup);

// For how long each has waited for a CPU. The kernel keeps this even where it has no pressure
// files.
[[nodiscard]] std::map<pid_t, Nanos> readThreadDelays(const Cgroup& cgroup);

}  // namespace runslot
