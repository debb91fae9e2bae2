#include "core/node/node_change.h"

#include <algorithm>

#include "core/base/files.h"
#include "core/base/log.h"
#include "core/kernel/envelope_driver.h"
#include "core/kernel/mirror.h"
#include "core/kernel/systemd.h"
#include "core/node/confinement.h"
#include "core/node/restore.h"
#include "core/policy/request.h"
#include "core/run/events.h"

namespace runslot {
namespace {

bool isPending(const Grant& grant) { return grant.cpus_pending || grant.limits_pending; }

// The run file keeps enough of its grant to rebuild the node's state from.
void copyGrantToRun(const StateDir& dir, const Run& seen, const Grant& grant) {
  const bool stale = grant.limits_pending && !seen.created;
  if (!stale && seen.grant.own == grant.own && seen.grant.in_window == grant.in_window) return;
  tryExecute(dir, seen.key, event::Regranted{grant});
  if (!grant.own.empty()) logDecision(fmt::format("{} now owns CPUs {}", seen, grant.own));
}

// A process that moves jobs holds the lock while it waits for systemd. So a long wait for the lock
// may mean that systemd has stalled.
Lock lockNode(const StateDir& dir, Nanos patience) {
  try {
    return dir.lockNode(patience);
  } catch (const Timeout&) {
    if (patience >= kLongLockWait && systemdRuns()) pingSystemd(2s);
    throw;
  }
}

}  // namespace

void freeGrant(const StateDir& dir, const Run& run, Nanos patience) {
  if (!dir.loadGrant(run.key)) return;
  NodeChange node(dir, run.ledger, patience);
  node.drop(run.key);
  node.replan();
  node.commit();
}

void awaitMoves(const StateDir& dir, Nanos patience) {
  const std::vector<Grant> grants = dir.loadNode().value_or(NodeState{}).grants;
  if (std::any_of(grants.begin(), grants.end(), isPending))
    attempt("wait for jobs to be moved", [&] { std::ignore = dir.lockNode(patience); });
}

void changeGrant(const StateDir& dir, const Run& run, Nanos patience,
                 const std::function<void(Grant&)>& change) {
  NodeChange node(dir, run.ledger, patience);
  Grant* grant = node.find(run.key);
  if (grant == nullptr) return;  // it has ended
  if (change) change(*grant);
  grant->limits_pending = !grant->observed;
  node.replan();
  node.commit();
  node.requireApplied(run.key);
}

CpuSet boundOf(const Envelope& envelope, const Topology& topology) {
  const CpuSet allowed = envelope.cgroup.parent().allowedCpus();
  return topology.cpus.within(allowed) ? CpuSet{} : allowed;
}

NodeChange::NodeChange(const StateDir& dir, const LedgerPlace& ledger, Nanos patience)
    : dir_(dir),
      ledger_(ledger),
      patience_(patience),
      lock_(lockNode(dir, patience)),
      machine_(loadMachine(dir, Caching::keep)),
      stored_(readIfPresent(dir.nodeFile()).value_or("")) {
  if (auto parsed = parseNodeState(stored_)) {
    state = std::move(*parsed);
    if (state.machine != machine_.stamp) restoreRuns(dir, ledger);
  } else {
    restoreRuns(dir, ledger);
    state.reserved = parseNodeHeader(stored_).value_or(NodeState{}).reserved;
    if (!stored_.empty()) logRepair(fmt::format("rebuilt the damaged {}", dir.nodeFile()));
  }
  if (state.machine != machine_.stamp) adaptToMachine();
}

void NodeChange::adaptToMachine() {
  if (!state.machine.empty())
    logRepair(fmt::format("the node has rebooted or its CPUs have changed, to {}",
                          machine_.topology.cpus));
  state.machine = machine_.stamp;
  addMissingGrants();
  for (Grant& grant : state.grants) {
    grant.watcher = 0;
    grant.cpus_pending = true;
    if (const auto run = dir_.loadRun(grant.run))
      grant.allowed = boundOf(run->envelope, machine_.topology);
  }
}

void NodeChange::addMissingGrants() {
  for (const std::string& key : dir_.runKeys()) {
    const auto run = find(key) == nullptr ? dir_.loadRun(key) : std::nullopt;
    if (!run || run->ended()) continue;
    Grant& grant = state.grants.emplace_back(run->grant);
    grant.run = key;
    grant.watcher = 0;
    grant.cpus_pending = grant.limits_pending = true;
  }
}

Grant* NodeChange::find(std::string_view key) {
  const auto found = std::find_if(state.grants.begin(), state.grants.end(),
                                  [&](const Grant& grant) { return grant.run == key; });
  return found == state.grants.end() ? nullptr : &*found;
}

void NodeChange::drop(std::string_view key) {
  std::erase_if(state.grants, [&](const Grant& grant) { return grant.run == key; });
}

void NodeChange::replan() {
  const Site before = site();
  state = place(std::move(state), before, uptime());
}

void NodeChange::commit() {
  save();
  if (std::any_of(state.grants.begin(), state.grants.end(), isPending)) {
    apply();
    attempt("mark a move as done", [&] { save(); });
  }
  keepConfinement(dir_);
}

void NodeChange::requireVacated(const CpuSet& cpus) const {
  for (const Grant& grant : state.grants) {
    const auto run = grant.cpus_pending ? dir_.loadRun(grant.run) : std::nullopt;
    if (!run || !run->envelope.cgroup.populated()) continue;
    const CpuSet held = (run->envelope.leaf().allowedCpus() - grant.cpus) & cpus;
    if (held.empty()) continue;
    throw Error(fmt::format("cannot take CPUs {} back from {}", held, *run), last_failure_);
  }
}

void NodeChange::requireApplied(std::string_view key) {
  if (const Grant* grant = find(key); grant != nullptr && grant->limits_pending)
    throw Error("the new CPU limits are not in force yet", last_failure_);
}

void NodeChange::save() {
  std::string text = formatNodeState(state);
  if (text == stored_) return;
  replaceFile(dir_.nodeFile(), text, {0644});
  stored_ = std::move(text);
}

void NodeChange::apply() {
  std::vector<Adjustment> adjustments;
  std::vector<Grant*> adjusted;
  std::vector<bool> to_time;
  std::vector<bool> to_mirror;  // any change makes systemd write its defaults to a slice
  for (Grant& grant : state.grants) {
    if (!isPending(grant)) continue;
    const auto run = dir_.loadRun(grant.run);
    if (!run) continue;
    copyGrantToRun(dir_, *run, grant);
    to_time.push_back(run->start && run->foreign && run->foreign->cpus != grant.own);
    const Limits limits = limitsOf(*run, grant);
    adjustments.push_back(
        {run->envelope, grant.limits_pending ? limits : Limits{.cpus = limits.cpus}});
    adjusted.push_back(&grant);
    to_mirror.push_back(run->resources.needs_mirror && run->envelope.underSystemd());
  }
  // A caller that must not wait long for the lock must not wait long for systemd either.
  adjustEnvelopes(adjustments, std::clamp<Nanos>(patience_, 5s, kLongestSystemdCall));
  for (std::size_t index = 0; index < adjusted.size(); ++index) {
    if (to_time[index])
      tryExecute(dir_, adjusted[index]->run, event::Moved{!adjustments[index].failure});
    // One job that cannot be moved must not stop the node; it is tried again next time.
    if (const auto& failure = adjustments[index].failure) {
      last_failure_ = *failure;
      continue;
    }
    adjusted[index]->cpus_pending = adjusted[index]->limits_pending = false;
    if (to_mirror[index])
      mirrorLeafSettings(adjustments[index].envelope, adjusted[index]->isBackfill());
  }
}

}  // namespace runslot
