#include "core/admission/allocate.h"

#include "core/base/log.h"
#include "core/kernel/envelope_driver.h"
#include "core/node/finish.h"
#include "core/node/liveness.h"
#include "core/policy/gate.h"
#include "core/policy/request.h"
#include "core/run/events.h"
#include "core/run/job_kind.h"

namespace runslot {
namespace {

// How long a window waits for a job that is being created, before it freezes it anyway.
constexpr Nanos kLongestCreation = 10s;

// False if the run has to wait before it is admitted. Throws if it cannot or may not wait.
bool mayEnter(const StateDir& dir, const Run& run, IfNoRoom if_no_room) {
  const auto closure = whyClosedTo(dir.loadGate(), run);
  if (!closure || run.wants_node) return true;
  if (if_no_room == IfNoRoom::wait) return false;
  const Waiting waiting = kindOf(run).waiting(run);
  if (waiting == Waiting::never)
    throw Refusal("window", *closure, "try again later; with hooks alone a job cannot wait");
  if (run.policy.arrivals == Arrivals::refuse)
    throw Refusal("window", *closure, R"(try again later, or set window.arrivals to "wait")");
  return waiting == Waiting::at_start;
}

// Places the run among the others, in memory, unless it must wait.
Admission findRoom(NodeChange& node, Run& run, IfNoRoom if_no_room) {
  bool needs_sweep = dropDeadGrants(node, Scrutiny::pid_exists);
  Run placed = run;
  NodeState state = withRun(node.state, placed, node.site());
  // Before the job goes without CPUs, make sure that their owners are really alive.
  const std::size_t others = node.state.grants.size();
  if (placed.grant.overflow && dropDeadGrants(node, Scrutiny::owners_only)) needs_sweep = true;
  if (node.state.grants.size() < others) {
    placed = run;
    state = withRun(node.state, placed, node.site());
  }
  if (placed.grant.overflow && if_no_room == IfNoRoom::wait) return Admission::must_wait;
  requireRoom(placed, state, node.site());
  run = std::move(placed);
  node.state = std::move(state);
  return needs_sweep ? Admission::admitted_needs_sweep : Admission::admitted;
}

Limits firstLimits(const Run& run) {
  Limits limits = run.enforced() ? limitsOf(run, run.grant) : Limits{};
  // Where nobody else makes a cgroup for the job, its caller's own bounds go on the envelope.
  if (!run.envelope.hasLeaf() && !run.envelope.adopted) {
    if (!limits.quota) limits.quota = run.resources.quota();
    if (run.resources.memory_limit_bytes > 0)
      limits.memory_bytes = run.resources.memory_limit_bytes;
  }
  return limits;
}

void prepare(const StateDir& dir, const Run& run) {
  try {
    prepareEnvelope(run.envelope, firstLimits(run));
  } catch (const ParentHasProcesses&) {
    // A caller that admits a job from a hook may leave the parent later, as Podman does with
    // --cgroups=split.
    if (kindOf(run).waiting(run) != Waiting::never || !run.envelope.hasLeaf()) throw;
    Grant grant = run.grant;
    grant.limits_pending = true;
    execute(dir, run.key, event::Regranted{grant});
  }
  handDownRealTime(run.envelope, run.resources.real_time);
}

}  // namespace

Admission allocate(const Config& config, Run& run, IfNoRoom if_no_room) {
  const StateDir dir(config.state_dir);
  std::optional<NodeChange> node(std::in_place, dir, config.ledger,
                                 run.enforced() ? kLongLockWait : 5s);
  if (!mayEnter(dir, run, if_no_room)) return Admission::must_wait;
  node->state.reserved = config.reserved_cpus;
  const Admission admission = findRoom(*node, run, if_no_room);
  if (admission == Admission::must_wait) {
    // Waiters judge by the node's file, which may just have been repaired.
    node->replan();
    node->commit();
    return admission;
  }
  run.calls.front().deadline = uptime() + kLongestCreation;
  if (run.enforced()) run.foreign.emplace();
  try {
    // In this order, whatever exists can be found from the node's state.
    node->commit();
    if (run.enforced()) node->requireVacated(run.grant.own);
    dir.saveRun(run);
    prepare(dir, run);
    // Unlock, so that others need not queue behind our wait for systemd. They may move this job
    // meanwhile.
    node.reset();
    activateEnvelope(run.envelope, firstLimits(run));
    if (run.enforced() && run.envelope.underSystemd()) {
      const Grant latest = dir.loadGrant(run.key).value_or(run.grant);
      if (latest.cpus != run.grant.cpus || latest.capped() != run.grant.capped() ||
          latest.throttled != run.grant.throttled ||
          latest.outweighs_guests != run.grant.outweighs_guests)
        changeGrant(dir, run, kLongLockWait);
    }
  } catch (const std::exception&) {
    node.reset();
    withdraw(dir, run);
    throw;
  }
  return admission;
}

void withdraw(const StateDir& dir, const Run& run) {
  attempt("take back a grant", [&] { clearAway(dir, run); });
  attempt("free CPUs", [&] { freeGrant(dir, run, 5s); });
}

}  // namespace runslot
