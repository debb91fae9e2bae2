#pragma once

#include "core/policy/config.h"
#include "core/store/confined.h"

// Keeps the cgroups in confine_cgroups off the CPUs that jobs own. None of this ever fails a job.
namespace runslot {

// The CPUs for a cgroup that may use `bound`. Nothing if it keeps them all, because none is
// owned, or because it would be left with none.
[[nodiscard]] std::optional<CpuSet> confinedCpus(const CpuSet& bound, const CpuSet& owned);

// Why this entry of the config cannot be confined on any node, if it cannot.
[[nodiscard]] std::optional<Error> refusalByName(const Config& config, const std::string& name);
// The same on this node, as it is now.
[[nodiscard]] std::optional<Error> refusalOfEntry(const Config& config, const std::string& name);

// Takes up the config's entries, and puts back those that it has lost. An entry that is to hold the
// `arriving` job is refused. Takes the node lock if there is anything to do. Never throws.
void followConfinement(const Config& config, const Envelope* arriving = nullptr);

// Puts all of them back, before the package goes. Throws if one cannot be.
void endConfinement(const StateDir& dir);

// Brings them in line with the node's state and its windows, under the node lock. Never throws.
void keepConfinement(const StateDir& dir);

// Whether one of them has been made since then.
[[nodiscard]] bool confinedCgroupIsNew(const StateDir& dir);

}  // namespace runslot
