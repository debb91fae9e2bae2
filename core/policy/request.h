#pragma once

#include "core/kernel/topology.h"
#include "core/model/run.h"

namespace runslot {

// Fills in what a grant wants, and leaves its present CPUs alone.
[[nodiscard]] Grant withWants(Grant grant, const CpuRequest& request, const Resources& resources,
                              const Policy& policy);

// In v2's units.
[[nodiscard]] int weightOf(const CpuRequest& request, const Policy& policy, int node_cpus);
[[nodiscard]] int sharesOfWeight(int weight);

// What the kernel is told for an enforced run.
[[nodiscard]] Limits limitsOf(const Run& run, const Grant& grant);

// NAME=VALUE, for the environment of an enforced run.
[[nodiscard]] Strings variablesFor(const Grant& grant, const Topology& topology);

// Throws a Refusal for a value that is neither yes nor no, unless the job is only observed.
[[nodiscard]] bool asksForBackfill(const Asks& asks, const Policy& policy);

struct GrantedAsks {
  PerfMode perf = PerfMode::deny;
  bool wants_node = false;
};

// Throws a Refusal, naming the setting, for an ask that the site does not allow.
[[nodiscard]] GrantedAsks grantAsks(const Asks& asks, const Policy& policy, bool in_window);

}  // namespace runslot
