#pragma once

#include "cli/setup/plan.h"

namespace runslot {

enum class Integration { docker, podman, htcondor };
constexpr auto namesOf(Integration /*tag*/) { return nameList("docker", "podman", "htcondor"); }

enum class SetupAction { write, diff, print };

int setup(Integration integration, const SetupRequest& request, SetupAction action);

}  // namespace runslot
