#pragma once

#include <string>

#include "core/kernel/topology.h"

namespace runslot {

// This machine, whatever our own cgroup allows.
[[nodiscard]] Topology discoverTopology();

// An imagined machine in hwloc's synthetic notation, less some CPUs.
[[nodiscard]] Topology syntheticTopology(const std::string& description,
                                         const CpuSet& offline = {});

}  // namespace runslot
