#pragma once

#include "core/policy/config.h"
#include "core/store/confined.h"

// Keeps the cgroups in confine_cgroups off the CPUs that jobs own. None of this ever fails a job.
namespace runslot {

// The CPUs for a confined cgroup that may use `bound`. Gives nullopt if the cgroup keeps all of
// them, because none is owned, or because it would be left with none.
[[nodiscard]] std::optional<CpuSet> confinedCpus(const CpuSet& bound, const CpuSet& owned);

// Why this entry of the config cannot be confined on any node, if it cannot.
[[nodiscard]] std::optional<Error> refusalByName(const Config& config, const std::string& name);
// The same on this node, as it is now.
[[nodiscard]] std::optional<Error> refusalOfEntry(const Config& config, const std::string& name);

// Confines the config's entries, and restores the cgroups that the config no longer names. An entry
// that would contain the `arriving` job is refused. Takes the node lock if there is anything to do.
// Never throws.
void followConfinement(const Config& config, const Envelope* arriving = nullptr);

// Restores every confined cgroup, before the package is removed. Throws if a cgroup cannot be
// restored.
void endConfinement(const StateDir& dir);

// Brings the confined cgroups in line with the node's state and windows, under the node lock. Never
// throws.
void keepConfinement(const StateDir& dir);

// Whether a confined cgroup has been created since the last keepConfinement().
[[nodiscard]] bool confinedCgroupIsNew(const StateDir& dir);

}  // namespace runslot
