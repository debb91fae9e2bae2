#include "core/policy/request.h"

#include <cmath>

namespace runslot {
namespace {

constexpr int kDefaultWeight = 100;
constexpr int kHighestWeight = 10'000;
constexpr double kDefaultShares = 1024;
constexpr int kLendersLead = 100;  // a lender's weight over a borrower's

PerfMode grantPerf(std::string_view setting, const std::string& ask, const Policy& policy) {
  const auto mode = fromName<PerfMode>(ask);
  if (!mode) {
    throw Refusal("ask", fmt::format("{} cannot be {}", setting, inQuotes(ask)),
                  fmt::format("use one of {}", fmt::join(namesOf(PerfMode{}), ", ")));
  }
  const auto& allow = policy.perf_allow;
  if (*mode != PerfMode::deny && *mode != policy.perf_default &&
      std::count(allow.begin(), allow.end(), *mode) == 0) {
    throw Refusal(
        "ask", fmt::format("the job asks for {}={}, which this site does not allow", setting, ask),
        fmt::format("remove it from the job, or add \"{}\" to perf.allow", nameOf(*mode)));
  }
  return *mode;
}

}  // namespace

Grant withWants(Grant grant, const CpuRequest& request, const Resources& resources,
                const Policy& policy) {
  double cpus = std::min<double>(request.cpus, CpuSet::kLimit);
  if (resources.quota_usec > 0) cpus = std::min(cpus, resources.quota().cpus());
  grant.asked_milli = cpus > 0 ? std::max<std::int64_t>(std::llround(cpus * 1000), 1) : 0;
  // If the node's placement gives no job CPUs of its own, a caller's rule does not change that.
  const bool is_open = ownsCpus(policy.placement) && !policy.placement_is_rules;
  grant.wanted = is_open ? request.placement.value_or(policy.placement) : policy.placement;
  grant.is_ceiling = request.source == RequestSource::ceiling;
  grant.given = resources.cpuset;
  grant.memory_nodes = resources.memory_nodes;
  grant.given_is_request = request.is_cpuset;
  grant.whole_cores = policy.whole_cores;
  grant.cap = policy.cap;
  grant.takes_siblings = policy.backfill_siblings;
  grant.observed = policy.mode == Mode::observe;
  return grant;
}

int weightOf(const CpuRequest& request, const Policy& policy, int node_cpus) {
  if (policy.placement == Placement::backfill) return 1;
  const int unit = std::clamp(kHighestWeight / std::max(node_cpus, 1), 1, kDefaultWeight);
  return static_cast<int>(
      std::lround(std::clamp<double>(request.weighs_as_cpus * unit, 1, kHighestWeight)));
}

int sharesOfWeight(int weight) {
  return static_cast<int>(std::lround(weight * kDefaultShares / kDefaultWeight));
}

Limits limitsOf(const Run& run, const Grant& grant) {
  Quota quota = run.resources.quota();
  // A grant that comes from the caller's quota leaves that quota unchanged, whatever the rounding.
  const bool tighter =
      quota.usec == 0 || static_cast<double>(grant.granted_milli + 1) / 1000 < quota.cpus();
  const bool cap = grant.throttled || (grant.capped() && tighter);
  if (cap) quota.usec = grant.granted_milli * quota.period_usec / 1000;
  if (grant.throttled) quota = {.usec = 1000};  // the least that the kernel takes
  const int weight = !grant.borrowed.empty()  ? std::max(run.weight / kLendersLead, 1)
                     : grant.outweighs_guests ? kHighestWeight
                                              : run.weight;
  return {.weight = run.envelope.cgroup.v2 ? weight : sharesOfWeight(weight),
          .cpus = grant.cpus,
          .quota = quota,
          .quota_is_cap = cap,
          .idle = grant.isBackfill()};
}

// Open MPI counts cores, and refuses to start a rank for each CPU if two of them share one. A job's
// CPUs may be chosen after it has started, so every job that could meet this gets the variables.
// They only allow more ranks, in versions 4 and 5. A CPU stays a core for `PE=n` and `--bind-to`.
Strings variablesFor(const Grant& grant, const Topology& topology) {
  if (!ownsCpus(grant.wanted) || grant.granted_milli < 2000 || !topology.hasSmt()) return {};
  return {"OMPI_MCA_orte_set_default_slots=hwthreads",
          "PRTE_MCA_rmaps_default_mapping_policy=core:oversubscribe"};
}

bool asksForBackfill(const Asks& asks, const Policy& policy) {
  const auto says = [&](std::initializer_list<std::string_view> words) {
    return std::any_of(words.begin(), words.end(), [&](std::string_view word) {
      return sameWord(asks.backfill.value_or(""), word);
    });
  };
  if (says({"1", "true", "yes"})) return true;
  if (says({"", "0", "false", "no"}) || policy.mode != Mode::enforce) return false;
  throw Refusal("ask", fmt::format("RUNSLOT_BACKFILL cannot be {}", inQuotes(*asks.backfill)),
                "use 1, or remove it");
}

GrantedAsks grantAsks(const Asks& asks, const Policy& policy, bool in_window) {
  if (asks.exclusive && !sameWord(*asks.exclusive, "node")) {
    throw Refusal("ask", fmt::format("RUNSLOT_EXCLUSIVE cannot be {}", inQuotes(*asks.exclusive)),
                  "use node, or remove it");
  }
  if (asks.exclusive && !policy.allow_jobs && !in_window) {
    throw Refusal("ask", "the job asks for RUNSLOT_EXCLUSIVE=node, which this site does not allow",
                  "remove it from the job, or set window.allow_jobs");
  }
  if (asks.exclusive && policy.placement == Placement::backfill && !in_window)
    throw Refusal("ask", "backfill cannot have the node to itself",
                  "remove RUNSLOT_EXCLUSIVE from the job");
  const GrantedAsks granted{
      asks.perf ? grantPerf(asks.perf_setting, *asks.perf, policy) : policy.perf_default,
      asks.exclusive && !in_window};
  if (granted.perf == PerfMode::node && !granted.wants_node && !in_window) {
    throw Refusal("ask",
                  fmt::format("{}=node is given only to a job that has the node to itself",
                              asks.perf_setting),
                  "run it under `runslot exclusive`, or give a container RUNSLOT_EXCLUSIVE=node");
  }
  return granted;
}

}  // namespace runslot
