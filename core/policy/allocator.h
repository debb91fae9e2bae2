#pragma once

#include <optional>

#include "core/kernel/topology.h"

namespace runslot {

// Chooses `count` of the `free` CPUs, or nothing if there are too few. In order of importance: the
// fewest NUMA nodes, the fewest L3 domains, whole cores before threads, split cores before new
// splits, and the tightest fit. A job of fewer than eight CPUs first avoids any node in which it
// would take the room of an eight-CPU job.
[[nodiscard]] std::optional<CpuSet> pickCpus(const Topology& topology, const CpuSet& free,
                                             int count);

}  // namespace runslot
