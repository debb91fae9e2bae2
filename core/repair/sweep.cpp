#include "core/repair/sweep.h"

#include <algorithm>
#include <csignal>
#include <set>

#include "core/base/files.h"
#include "core/base/log.h"
#include "core/kernel/host.h"
#include "core/node/finish.h"
#include "core/node/liveness.h"
#include "core/run/events.h"
#include "core/run/job_kind.h"
#include "core/store/machine.h"
#include "core/store/node_cpus.h"
#include "core/store/spool.h"
#include "core/window/queue.h"

namespace runslot {
namespace {

// For this long, an ended run is left to its caller's `delete`, which takes seconds on a busy node.
constexpr Nanos kLongestDelete = 10s;

bool forgotten(const Run& run) { return run.boot != bootId() || kindOf(run).forgotten(run); }

void tendRun(const StateDir& dir, const Run& run) {
  if (run.ended()) {
    if (forgotten(run)) clearAway(dir, run);
  } else if (run.boot == bootId() && run.created && !run.supervisor.alive() &&
             (run.init.alive() || run.envelope.cgroup.populated())) {
    logRepair(fmt::format("{} has lost its supervisor, and gets a new one", run));
    callHook("supervise", dir, run);
  }
}

// Removes the files of runs that no longer exist: a marker, a sample, a write that was cut short.
void removeStrays(const NodeChange& change) {
  std::set<std::string_view> granted;
  for (const Grant& grant : change.state.grants) granted.insert(grant.run);
  const StateDir& dir = change.dir();
  const LedgerPlace& ledger = change.ledger();
  for (const Path& folder : {dir.endedFile(""), dir.liveFile(""), dir.exitsFolder(),
                             dir.runFile(""), dir.spool(), ledger.checkpoints()}) {
    std::error_code unreadable;
    for (const auto& entry : std::filesystem::directory_iterator(folder, unreadable)) {
      const std::string name = entry.path().filename();
      const bool partial = name.starts_with('.');
      if (!partial && (folder == dir.spool() || folder == ledger.checkpoints())) continue;
      const std::string key = name.substr(0, name.find('.', 1)).substr(partial ? 1 : 0);
      if (!granted.contains(key) && !dir.loadRun(key)) ::unlink(entry.path().c_str());
    }
  }
}

}  // namespace

bool hasLeftovers(const StateDir& dir) {
  const Strings keys = dir.endedKeys();
  // Check only the oldest and the newest, so that a node with many stopped jobs does not pay for
  // each.
  const auto left = [&](const std::string& key) {
    std::error_code gone;
    const auto ended = last_write_time(dir.endedFile(key), gone);
    if (gone || std::chrono::abs(std::chrono::file_clock::now() - ended) < kLongestDelete)
      return false;
    const auto run = dir.loadRun(key);
    return !run || forgotten(*run);
  };
  return !keys.empty() && (left(keys.front()) || (keys.size() > 1 && left(keys.back())));
}

bool looksSound(const StateDir& dir, const LedgerPlace& ledger, const CpuSet& reserved) {
  const auto node = dir.loadNode();
  if (!node || node->machine != machineStamp(dir) || node->reserved != reserved) return false;
  std::set<std::string> granted;
  for (const Grant& grant : node->grants) {
    if (grant.watcher <= 0 || ::kill(grant.watcher, 0) != 0 || grant.cpus_pending ||
        grant.limits_pending)
      return false;
    granted.insert(grant.run);
  }
  const Strings runs = dir.runKeys();
  const Strings checkpoints = listFolder(ledger.checkpoints());
  return std::equal(runs.begin(), runs.end(), granted.begin(), granted.end()) &&
         std::includes(granted.begin(), granted.end(), checkpoints.begin(), checkpoints.end()) &&
         listFolder(dir.spool()).empty() && !dir.hasWindowFiles();
}

void sweep(const StateDir& dir, const LedgerPlace& ledger, const std::optional<CpuSet>& reserved) {
  if (!attempt("open the node's state", [&] { dir.prepare(); })) return;
  attempt("repair the node's state", [&] {
    NodeChange change(dir, ledger, kShortLockWait);
    if (reserved && !(change.site().topology.cpus - change.site().isolated).within(*reserved)) {
      change.state.reserved = *reserved;
    }
    change.addMissingGrants();  // a supervisor may have restored a run whose grant was dropped
    std::ignore = dropDeadGrants(change, Scrutiny::is_supervisor);
    change.replan();
    change.commit();
    removeStrays(change);
  });
  attempt("repair the windows", [&] { repairWindows(dir); });
  attempt("tend the runs", [&] {
    for (const Run& run : dir.loadRuns()) attempt("tend a run", [&] { tendRun(dir, run); });
    // The kinds' own files belong to the node, and not to a private pool.
    if (loadNodeCpus(dir).home) return;
    for (const JobKind* kind : allKinds()) kind->sweep();
  });
  flushSpool(dir, 100ms);
}

}  // namespace runslot
