#include "core/lifecycle/sweep.h"

#include <algorithm>
#include <csignal>
#include <set>

#include "core/base/files.h"
#include "core/base/log.h"
#include "core/base/subprocess.h"
#include "core/kernel/host.h"
#include "core/lifecycle/finish.h"
#include "core/lifecycle/monitor.h"
#include "core/lifecycle/recovery.h"
#include "core/lifecycle/spool.h"
#include "core/lifecycle/window.h"
#include "core/node/notes.h"

namespace runslot {
namespace {

// How long Podman may take from its `precreate` hook to the runtime's `prestart`.
constexpr Nanos kLongestCreate = 120s;
// Until then a run that has ended is left to its `delete`, which takes seconds on a busy node.
constexpr Nanos kLongestDelete = 10s;

bool plainlyAlive(const StateDir& dir, const Claim& claim, Look look) {
  if (claim.keeper <= 0) return false;
  if (look == Look::glance || (look == Look::owners && claim.own.empty())) {
    return ::kill(claim.keeper, 0) == 0;
  }
  const auto keeper = readProcessStat(claim.keeper);
  return keeper && !keeper->ended && keeper->command == kMonitorName &&
         present(dir.runFile(claim.run)) && !present(dir.endedFile(claim.run));
}

bool beingCreated(const Run& run) {
  return !run.prestart && run.inCall() &&
         (run.route != Route::hooks || uptime() - run.admitted < kLongestCreate);
}

enum class Finding { alive, unwatched, ending, dead };

Finding examine(const NodeChange& change, Claim& claim) {
  const StateDir& dir = change.dir();
  std::optional<Run> run = dir.loadRun(claim.run);
  if (!run && present(dir.runFile(claim.run))) {
    restoreRuns(dir, change.ledger());
    run = dir.loadRun(claim.run);
  }
  if (!run) return Finding::dead;
  if (run->ended()) return run->monitor.alive() ? Finding::ending : Finding::dead;
  if (run->boot == bootId()) {
    if (beingCreated(*run)) return Finding::alive;
    const bool watched = run->monitor.alive();
    claim.keeper = watched ? run->monitor.pid : 0;
    if (run->init.alive() || run->envelope.cgroup.populated()) {
      return watched || run->init.pid == 0 ? Finding::alive : Finding::unwatched;
    }
    if (watched) return Finding::ending;  // its monitor is writing the record
  }
  logRepair(cat(*run, " ended unnoticed"));
  settle(dir, run->key, {}, kBriefly);
  return Finding::dead;
}

bool forgotten(const Run& run) {
  if (run.boot != bootId()) return true;
  // The runtime forgets a container just before its poststop hook, which has yet to hand over.
  if (run.handover && run.start &&
      lookup(run.record, "recorded") > rfc3339(now().since_epoch - 60s))
    return false;
  return !runtimeRemembers(run.runtime_root, run.id);
}

void tendRun(const StateDir& dir, const Run& run) {
  if (run.ended()) {
    if (forgotten(run)) clearAway(dir, run);
  } else if (run.boot == bootId() && run.init.alive() && !run.monitor.alive()) {
    logRepair(cat(run, " has lost its monitor, and gets a new one"));
    callHook("monitor", dir, run);
  }
}

// What is named after a run that has no file: a marker, a sample, a write that was cut short.
void removeStrays(const NodeChange& change) {
  std::set<std::string_view> claimed;
  for (const Claim& claim : change.state.claims) claimed.insert(claim.run);
  const StateDir& dir = change.dir();
  const LedgerPlace& ledger = change.ledger();
  for (const Path& folder :
       {dir.endedFile(""), dir.liveFile(""), dir.runFile(""), dir.spool(), ledger.checkpoints()}) {
    std::error_code unreadable;
    for (const auto& entry : std::filesystem::directory_iterator(folder, unreadable)) {
      const std::string name = entry.path().filename();
      const bool partial = name.starts_with('.');
      if (!partial && (folder == dir.spool() || folder == ledger.checkpoints())) continue;
      const std::string key = partial ? name.substr(1, name.find('.', 1) - 1) : name;
      if (!claimed.contains(key) && !dir.loadRun(key)) ::unlink(entry.path().c_str());
    }
  }
}

}  // namespace

bool dropDeadClaims(NodeChange& change, Look look) {
  bool untidy = false;
  for (Claim& claim : change.state.claims) {
    if (plainlyAlive(change.dir(), claim, look)) continue;
    attempt("examine a run", [&] {
      const Finding finding = examine(change, claim);
      untidy = untidy || finding == Finding::unwatched || finding == Finding::dead;
      if (finding == Finding::ending || finding == Finding::dead) claim.run.clear();
    });
  }
  change.drop("");
  return untidy;
}

bool hasLeftovers(const StateDir& dir) {
  const Strings keys = dir.endedKeys();
  // The oldest and the newest: a node with many stopped containers must not pay for each.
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

void sweep(const StateDir& dir, const LedgerPlace& ledger, const std::optional<CpuSet>& reserved) {
  attempt("repair the node's state", [&] {
    dir.prepare();
    NodeChange change(dir, ledger, kBriefly);
    if (reserved && !(change.site().topology.cpus - change.site().isolated).within(*reserved)) {
      change.state.reserved = *reserved;
    }
    // A monitor may have restored a run whose claim was dropped.
    for (Claim& claim : rebuildNode(dir).claims) {
      if (change.find(claim.run) == nullptr) change.state.claims.push_back(std::move(claim));
    }
    std::ignore = dropDeadClaims(change, Look::close);
    change.replan();
    change.commit();
    removeStrays(change);
  });
  attempt("repair the windows", [&] { repairWindows(dir); });
  attempt("tend the runs", [&] {
    for (const Run& run : dir.loadRuns()) attempt("tend a run", [&] { tendRun(dir, run); });
    sweepNotes();
  });
  flushSpool(dir, 100ms);
}

void callHook(const char* verb, const StateDir& dir, const Run& run) {
  outputOf({sibling("runslot-hook"), verb, "--state-dir", dir.root(), "--ledger", run.ledger.file,
            "--run", run.key},
           30s);
}

}  // namespace runslot
