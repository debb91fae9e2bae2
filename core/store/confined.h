#pragma once

#include "core/kernel/confined_cpuset.h"
#include "core/store/state_dir.h"

namespace runslot {

// One entry of confine_cgroups, and what we have done to it.
struct Confined {
  std::string name;  // as the config has it
  ConfinedCpuset cpuset;
  std::optional<std::string> refusal;              // why this entry is never confined
  std::optional<ConfinedCpuset::Settings> before;  // set while there is something to put back
  CpuSet cpus;                                     // the CPUs that it is kept to now
  std::uint64_t incarnation = 0;                   // of the cgroup that we last saw
  std::optional<std::string> failure;              // of the last change, which is tried again
  Nanos retry_after{};   // uptime; jobs wait for the node lock during each try
  bool removed = false;  // from the config, but not put back yet
};
RUNSLOT_JSON_DECLARE(Confined);

// Anyone may read them. Saving needs the node lock.
[[nodiscard]] std::vector<Confined> loadConfined(const StateDir& dir);
void saveConfined(const StateDir& dir, const std::vector<Confined>& entries);

}  // namespace runslot
