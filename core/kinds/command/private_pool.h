#pragma once

#include "core/model/run.h"
#include "core/policy/config.h"

// What differs for a job of a private pool: its envelope, and what that cannot enforce.
namespace runslot {

// A cgroup below the caller's, if that is delegated, and otherwise a tree of processes.
[[nodiscard]] Envelope locateInPrivatePool(const Config& config, std::string_view run);

// Throws a Refusal if the job needs a controller that its envelope lacks. A job that finds no room
// would need a cap, so without quotas its policy becomes "refuse".
void requireEnforceable(Run& run);

}  // namespace runslot
