#pragma once

#include <optional>
#include <string>

#include "core/condor/identity.h"
#include "core/policy/callers.h"
#include "core/policy/config.h"

namespace runslot {

// What we need to know of a config.json.
struct Container {
  Origin origin;
  Job job;
  std::uint32_t uid = 0;
  std::uint32_t gid = 0;
  Resources resources;
  Asks asks;
  Strings gpus;  // as it names them
  bool own_pid_namespace = false;
  std::optional<CondorMarks> condor;
  bool condor_self_test = false;

  [[nodiscard]] const Caller& caller() const { return callerNamed(job.scheduler); }
  [[nodiscard]] Subject subject() const;
  // The mode of the container's policy. A pod's sandbox is always `off`.
  [[nodiscard]] Mode modeIn(const Config& config) const;
};

// Also checks the type of everything that the rewrite touches.
[[nodiscard]] Container readContainer(const Json& spec, EngineNames names = {});

// linux.resources, or the body of an `update`.
[[nodiscard]] Resources readResources(const Json& resources);

// Whether an `update` sets nothing but shares, a quota or a cpuset.
[[nodiscard]] bool setsOnlyTheGrant(Json resources);

// Rewrites the body of an `update`: takes the cpuset out, and sets the quota that is in force. runc
// writes all of its stored settings again, and would otherwise bring back the quota that the
// container started with.
[[nodiscard]] Json withBoundsInForce(Json resources, const Quota& quota);

}  // namespace runslot
