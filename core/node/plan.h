#pragma once

#include "core/policy/config.h"
#include "core/policy/job_gpus.h"
#include "core/policy/placement.h"
#include "core/run/step.h"

namespace runslot {

// Admission's decisions. They have no effect on the node, so `explain` can make them too.

// The node's GPUs that have these names. Never throws.
[[nodiscard]] GpuMatch findGpus(const Strings& names);

// The run before it has CPUs. Throws if the job or its asks must be refused.
[[nodiscard]] Run planRun(const Config& config, JobRequest request);

// Adds the run's grant to the state, and places everyone. Throws if no CPU is open to it.
[[nodiscard]] NodeState withRun(NodeState state, Run& run, const Site& site);

// Throws if the run found no CPUs of its own, and its policy is to refuse then.
void requireRoom(const Run& run, const NodeState& state, const Site& site);

// "2 CPUs, pinned to 2-3, weight 200, perf deny"
[[nodiscard]] std::string describeGrant(const Run& run);

}  // namespace runslot
