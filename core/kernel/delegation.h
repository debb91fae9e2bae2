#pragma once

#include "core/kernel/cgroups.h"

// A cgroup that has been handed to the caller, as to an HTCondor job or a systemd user unit.
namespace runslot {

// The caller's cgroup, or its parent if that is the one that was handed to the caller.
[[nodiscard]] Cgroup homeOf(const CgroupView& view);

// Prepares `home` for jobs' cgroups, and gives the controllers that they will have. On cgroup v2 a
// cgroup with processes cannot hand controllers down, so its processes move into a child. Gives
// nullopt if `home` is not delegated to the caller.
[[nodiscard]] std::optional<Strings> takeDelegation(const Cgroup& home);

// The lowest quota of a cgroup and its ancestors, in CPUs.
[[nodiscard]] std::optional<double> quotaAround(const Cgroup& cgroup);

}  // namespace runslot
