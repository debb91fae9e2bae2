#pragma once

#include <optional>
#include <string>

#include "core/condor/identity.h"

namespace runslot {

// What we need to know of a config.json.
struct Container {
  Subject subject;
  Resources resources;
  Asks asks;
  Strings gpus;  // as it names them
  std::string cgroups_path;
  bool own_pid_namespace = false;
  std::optional<CondorMarks> condor;
  bool condor_self_test = false;
};

// Also checks the type of everything that the rewrite touches.
[[nodiscard]] Container readContainer(const Json& spec);

// linux.resources, or the body of an `update`.
[[nodiscard]] Resources readResources(const Json& resources);

// The CPUs that a container asks for, from fields that only its scheduler sets.
[[nodiscard]] CpuRequest requestOf(const Resources& resources, std::uint64_t shares_per_cpu);

// Whether an `update` sets nothing but shares, a quota or a cpuset.
[[nodiscard]] bool setsOnlyTheGrant(Json resources);

// For an `update`: the cpuset is taken out, and the quota is the one in force. runc writes all that
// it has stored again, and would otherwise bring back the quota that the container started with.
[[nodiscard]] Json withBoundsInForce(Json resources, const Quota& quota);

}  // namespace runslot
