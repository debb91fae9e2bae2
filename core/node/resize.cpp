#include "core/node/resize.h"

#include "core/base/log.h"
#include "core/kernel/envelope_driver.h"
#include "core/kernel/mirror.h"
#include "core/kernel/systemd.h"
#include "core/node/liveness.h"
#include "core/node/plan.h"
#include "core/policy/request.h"
#include "core/run/events.h"

namespace runslot {
namespace {

// Changes the state in memory, and gives the run as it would then be.
Run plan(NodeChange& node, Run run, const Resize& wanted) {
  std::ignore = dropDeadGrants(node, Scrutiny::is_supervisor);
  run.resources = wanted.resources;
  if (wanted.to_backfill) run.policy.placement = Placement::backfill;
  run.weight = weightOf(wanted.cpus, run.policy, node.site().topology.cpus.size());
  Grant* grant = node.find(run.key);
  if (grant == nullptr) return run;  // it has ended

  const Grant before = *grant;
  *grant = withWants(before, wanted.cpus, run.resources, run.policy);
  const bool resized = *grant != before;
  if (resized && run.enforced())
    requireUsableCpus(*grant, node.site(), run.resources.cpuset_is_shared);
  grant->limits_pending = true;
  node.replan();
  run.grant = *node.find(run.key);
  if (resized) requireRoom(run, node.state, node.site());
  return run;
}

}  // namespace

bool hasQuotaTwice(const Run& run) { return run.hasQuota() && run.envelope.hasInnerLevel(); }

void mirrorLeaf(const Run& run) {
  if (!run.enforced()) mirrorLeafWeight(run.envelope);
  if (!run.enforced() && run.resources.quota_usec > 0 && hasQuotaTwice(run)) {
    std::vector<Adjustment> change{{run.envelope, {.quota = run.resources.quota()}}};
    adjustEnvelopes(change, kLongestSystemdCall);
  }
  if (run.resources.needs_mirror)
    mirrorLeafSettings(run.envelope, run.enforced() && run.grant.isBackfill());
}

Quota tryResize(const StateDir& dir, const Run& run, const Resize& wanted) {
  NodeChange node(dir, run.ledger, kLongLockWait);
  const Grant* grant = node.find(run.key);
  const Quota in_force =
      jobQuota(run.envelope, limitsOf(run, grant != nullptr ? *grant : run.grant));
  plan(node, run, wanted);
  return in_force;
}

void resize(const StateDir& dir, const Run& run, const Resize& wanted) {
  // Mirror before writing the weight, which a cgroup takes only once it is no longer idle.
  Run resized = run;
  resized.resources = wanted.resources;
  mirrorLeaf(resized);
  NodeChange node(dir, run.ledger, kLongLockWait);
  resized = plan(node, run, wanted);
  execute(dir, run.key, event::Resized{resized.resources, resized.weight, resized.grant},
          {.patience = 10s});
  node.commit();
  node.requireApplied(run.key);
  logDecision(fmt::format("{} is updated, and has {}", run, describeGrant(resized)));
}

}  // namespace runslot
