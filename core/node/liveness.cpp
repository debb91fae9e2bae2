#include "core/node/liveness.h"

#include <csignal>

#include "core/base/files.h"
#include "core/base/log.h"
#include "core/kernel/host.h"
#include "core/node/restore.h"
#include "core/run/events.h"
#include "core/run/facts.h"

namespace runslot {
namespace {

// A hook cannot tell when Podman has given up on a container, so its grant lapses after this long.
constexpr Nanos kLongestCreate = 120s;

bool watcherIsAlive(const StateDir& dir, const Grant& grant, Scrutiny scrutiny) {
  if (grant.watcher <= 0) return false;
  if (scrutiny == Scrutiny::pid_exists || (scrutiny == Scrutiny::owners_only && grant.own.empty()))
    return ::kill(grant.watcher, 0) == 0;
  const auto watcher = readProcessStat(grant.watcher);
  return watcher && !watcher->ended && watcher->command == kSupervisorName &&
         present(dir.runFile(grant.run)) && !present(dir.endedFile(grant.run));
}

bool beingCreated(const Run& run) {
  return run.phase == Phase::admitted && inCall(run) &&
         (kindOf(run).waiting(run) != Waiting::never || uptime() - run.admitted < kLongestCreate);
}

// Drops the grant if its job is over. True if it leaves work for a sweep.
bool examine(NodeChange& node, const std::string& key) {
  const StateDir& dir = node.dir();
  auto run = loadOrAwaitRun(dir, key);
  if (!run && present(dir.runFile(key))) {
    restoreRuns(dir, node.ledger());
    run = dir.loadRun(key);
  }
  const bool this_boot = run && run->boot == bootId();
  const bool watched = this_boot && run->supervisor.alive();
  if (this_boot && !run->ended()) {
    if (beingCreated(*run)) return false;
    node.find(key)->watcher = watched ? run->supervisor.pid : 0;
    if (!watched) node.find(key)->borrow({});
    if (run->init.alive() || run->envelope.cgroup.populated())
      return !watched && run->init.pid != 0;
  }
  // A supervisor that is alive is writing the record.
  if (run && !run->ended() && !watched) {
    logRepair(fmt::format("{} ended unnoticed", *run));
    // If this fails, as on a full disk, the job's CPUs are still freed, and a sweep tries again.
    tryExecute(dir, key, event::Exit{}, {.free_cpus = [](const Run&) {}});
  }
  node.drop(key);
  return !watched;
}

}  // namespace

bool dropDeadGrants(NodeChange& node, Scrutiny scrutiny) {
  Strings suspects;
  for (const Grant& grant : node.state.grants) {
    if (!watcherIsAlive(node.dir(), grant, scrutiny)) suspects.push_back(grant.run);
  }
  bool needs_sweep = false;
  for (const std::string& key : suspects)
    attempt("examine a run", [&] { needs_sweep = examine(node, key) || needs_sweep; });
  return needs_sweep;
}

}  // namespace runslot
