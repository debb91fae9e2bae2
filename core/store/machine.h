#pragma once

#include <string>

#include "core/policy/placement.h"
#include "core/store/state_dir.h"

namespace runslot {

struct Machine {
  Topology topology;
  CpuSet isolated;
  std::string stamp;  // changes with a reboot, or with the CPUs that there are to give
  std::vector<Gpu> gpus;

  [[nodiscard]] Site site(const CpuSet& reserved) const {
    return {topology, isolated, reserved, gpus};
  }
};

enum class Caching { keep, read_only };

// Reads the cache in `state_dir` while that is valid, and otherwise asks hwloc. Writing the cache
// needs the node lock.
[[nodiscard]] Machine loadMachine(const StateDir& dir, Caching caching);

[[nodiscard]] std::string machineStamp(const StateDir& dir);

}  // namespace runslot
