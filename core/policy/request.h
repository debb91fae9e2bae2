#pragma once

#include <optional>
#include <string>

#include "core/node/run.h"

namespace runslot {

enum class RequestSource { none, shares, quota, cpuset };

// The CPUs that a container asked for, read from fields that only the scheduler sets.
struct Request {
  RequestSource source = RequestSource::none;
  double cpus = 0;
  double weighs_as_cpus = 1;
};

[[nodiscard]] Request requestOf(const Resources& resources, std::uint64_t shares_per_cpu);

// Fills in what a claim wants; what it has stays.
[[nodiscard]] Claim withWants(Claim claim, const Resources& resources, const Policy& policy);

// In v2's units.
[[nodiscard]] int weightOf(const Request& request, int node_cpus);
[[nodiscard]] int sharesOfWeight(int weight);

// What the kernel is told for an enforced run.
[[nodiscard]] Limits limitsOf(const Run& run, const Claim& claim);

// The job's own words, from its environment or annotations.
struct Asks {
  std::optional<std::string> perf;
  std::optional<std::string> exclusive;
  std::optional<std::string> window_token;
};

struct Leave {
  PerfMode perf = PerfMode::deny;
  bool wants_node = false;
};

// Throws a Refusal, naming the setting, for an ask that the site does not allow.
[[nodiscard]] Leave grantAsks(const Asks& asks, const Policy& policy, bool in_window);

}  // namespace runslot
