#pragma once

#include <optional>

#include "core/kernel/topology.h"

namespace runslot {

// Chooses `count` of the `free` CPUs, or nothing if there are too few. In order of importance: the
// fewest NUMA nodes, the fewest L3 domains, whole cores before threads, split cores before new
// splits, and the tightest fit.
[[nodiscard]] std::optional<CpuSet> pickCpus(const Topology& topology, const CpuSet& free,
                                             int count);

}  // namespace runslot
