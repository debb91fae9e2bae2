#include "core/kinds/plain/plain_policy.h"

#include <algorithm>

namespace runslot {
namespace {

// Every policy that some user's plain job could get.
std::vector<const Policy*> plainPolicies(const Config& config) {
  std::vector<const Policy*> policies;
  for (const Rule& rule : config.rules) {
    const Subject someone{.uid = rule.uids.empty() ? 0 : rule.uids.front(),
                          .gid = rule.gids.empty() ? 0 : rule.gids.front(),
                          .scheduler = "htcondor",
                          .kind = Kind::plain,
                          .cpus = rule.min_cpus,
                          .owner = rule.owners.empty() ? "" : rule.owners.front()};
    if (!rule.matches(someone)) continue;
    policies.push_back(&rule.policy);
    if (rule.uids.empty() && rule.gids.empty() && rule.owners.empty() && rule.min_cpus <= 1 &&
        !rule.max_cpus)
      return policies;
  }
  policies.push_back(&config.policy);
  return policies;
}

bool alwaysDenies(const Policy* policy) {
  const auto& allow = policy->perf_allow;
  return policy->mode == Mode::enforce && policy->perf_default == PerfMode::deny &&
         std::count(allow.begin(), allow.end(), PerfMode::deny) == std::ssize(allow);
}

// The slice that holds a unit. A login's slices hand down too few controllers, so a starter that
// was run by hand counts as a service.
Path sliceAround(const Path& cgroup) {
  Path slice;
  for (const Path& level : cgroup) {
    if (level.extension() != ".slice") break;
    slice /= level;
  }
  return slice.empty() || *slice.begin() == "user.slice" ? "system.slice" : slice;
}

}  // namespace

StarterPlan planStarter(const Config& config) {
  const auto policies = plainPolicies(config);
  const auto some = [&](Mode mode) {
    return std::any_of(policies.begin(), policies.end(),
                       [&](const Policy* policy) { return policy->mode == mode; });
  };
  if (!some(Mode::enforce)) return {.takes_part = some(Mode::observe)};
  const bool certain = std::all_of(policies.begin(), policies.end(), alwaysDenies);
  return {true, true, certain ? PerfFilter::deny : PerfFilter::ask};
}

PlainPlace placePlainJob(const CgroupView& view, const std::string& site_base, bool beside_unit,
                         std::string_view run) {
  const std::string tree = view.root.v2 ? kUnified : "systemd";
  const Path own = view.own.folder(tree).lexically_relative(view.root.folder(tree));
  // HTCondor reads BASE_CGROUP from the root on v1, and from its own cgroup's parent on v2.
  const Path origin = view.root.v2 ? own.parent_path() : Path();
  const Path parent = beside_unit ? sliceAround(own) : origin / Path(site_base).relative_path();
  const Path name = (parent / envelopeFolderName(run)).lexically_normal();

  Cgroup cgroup = view.root.child(name);
  // On v1, HTCondor moves the job in the first five hierarchies, and we move it in the last two.
  constexpr std::array<std::string_view, 7> used{"memory",  "cpu",    "cpuacct",   "freezer",
                                                 "devices", "cpuset", "perf_event"};
  std::erase_if(cgroup.folders, [&](const auto& folder) {
    return !cgroup.v2 && std::count(used.begin(), used.end(), folder.first) == 0;
  });
  return {{.cgroup = cgroup}, name.lexically_relative(origin)};
}

}  // namespace runslot
