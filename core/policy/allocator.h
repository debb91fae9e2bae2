#pragma once

#include <optional>

#include "core/kernel/topology.h"

namespace runslot {

struct Wishes {
  CpuSet near;                      // the CPUs beside the job's memory and its own GPUs
  std::vector<int> idle_gpu_nodes;  // the NUMA node of each GPU that no job has
  CpuSet home;                      // the CPUs that it has already
  bool whole_cores = false;         // it keeps its cores to itself, and so fills each
};

// Chooses `count` of the `free` CPUs, or nothing if there are too few. A core is idle if all of its
// threads are free. docs/placement.md has the order of preference.
[[nodiscard]] std::optional<CpuSet> pickCpus(const Topology& topology, const CpuSet& free,
                                             int count, const Wishes& wishes = {});

}  // namespace runslot
