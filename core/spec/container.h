#pragma once

#include <optional>
#include <string>

#include "core/condor/identity.h"
#include "core/policy/config.h"
#include "core/policy/request.h"

namespace runslot {

// What we need to know of a config.json.
struct Container {
  Subject subject;
  Resources resources;
  Asks asks;
  std::string cgroups_path;
  bool own_pid_namespace = false;
  std::optional<CondorMarks> condor;
  bool condor_self_test = false;
};

// Also checks the type of everything that the rewrite touches.
[[nodiscard]] Container readContainer(const Json& spec);

// linux.resources, or the body of an `update`.
[[nodiscard]] Resources readResources(const Json& resources);

// Whether an `update` sets nothing but shares, a quota or a cpuset.
[[nodiscard]] bool setsOnlyTheGrant(Json resources);

// For an `update`: the cpuset is taken out, and the quota is the one in force. runc writes all that
// it has stored again, and would otherwise bring back the quota that the container started with.
[[nodiscard]] Json withBoundsInForce(Json resources, const Quota& quota);

}  // namespace runslot
