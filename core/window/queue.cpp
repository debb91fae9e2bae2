#include "core/window/queue.h"

#include <algorithm>

#include "core/base/files.h"
#include "core/base/log.h"
#include "core/kernel/host.h"
#include "core/node/confinement.h"
#include "core/run/events.h"
#include "core/store/spool.h"

namespace runslot {
namespace {

Json windowRecord(const Window& window, const std::vector<Run>& runs, const Json& findings) {
  const Moment end = now();
  const bool seen_to_end = window.boot == bootId();
  Json held = Json::array();
  for (const Run& run : runs) {
    const bool waiting = run.phase == Phase::waiting;
    if (run.ended() || (!run.suspension.frozen && !waiting)) continue;
    held.push_back({{"run", run.key},
                    {"id", run.id},
                    {"job", run.job.id},
                    {"how", waiting ? "waiting" : "frozen"}});
  }
  Json record{
      {"window", window.id},
      {"user", window.user},
      {"command", window.command},
      {"run", window.run},
      {"mode", window.quieting},
      {"queued", rfc3339(window.queued.since_epoch)},
      {"started", window.opened ? Json(rfc3339(window.opened->since_epoch)) : Json()},
      {"recorded", rfc3339(end.since_epoch)},
      {"seconds",
       window.opened && seen_to_end ? Json(toSeconds(end.uptime - window.opened->uptime)) : Json()},
      {"closed_seconds", seen_to_end ? Json(toSeconds(end.uptime - window.queued.uptime)) : Json()},
      {"held", held},
      {"exit_code", nullptr},
      {"outside_cpu_seconds", nullptr},
      {"published", nullptr},
      {"quiet", nullptr},
      {"strangers", nullptr}};
  record.update(findings);
  return record;
}

// Undoes what the ending window, and any window before it, did to these runs. Its members become
// ordinary jobs, but members of the `current` window stay in that window.
void letGoOf(const StateDir& dir, const std::vector<Run>& runs, const std::string& ending,
             const std::optional<std::string>& current) {
  for (const Run& run : runs) {
    if (!run.ended() && run.window && run.window != current) {
      if (run.perf == PerfMode::node && run.envelope.cgroup.populated()) {
        logDecision(fmt::format("killing {}: it has perf mode node, and its window is over", run));
        tryExecute(dir, run.key, event::WindowEnds{ending});
      }
      if (!dir.loadGrant(run.key).value_or(Grant{}).in_window) continue;
      attempt(fmt::format("take {} out of its window", run), [&] {
        changeGrant(dir, run, kShortLockWait, [](Grant& grant) { grant.in_window = false; });
      });
    }
  }
  // Thaw only now, when no member is on the frozen jobs' CPUs any longer.
  for (const Run& run : runs) {
    if (run.suspension.frozen && !current) tryExecute(dir, run.key, event::WindowEnds{ending});
  }
}

void releaseWaitingRuns(const StateDir& dir) {
  for (const Run& run : dir.loadRuns()) {
    if ((run.phase == Phase::waiting || run.phase == Phase::starting) &&
        (run.init.alive() || !run.created))
      tryExecute(dir, run.key, event::Check{});
  }
}

}  // namespace

void changeWindows(const StateDir& dir, const std::function<void(WindowQueue&)>& change) {
  const Lock lock = dir.lockNode(kLongLockWait);
  WindowQueue queue = dir.loadWindows();
  change(queue);
  dir.saveWindows(queue);
  keepConfinement(dir);
}

void closeWindow(const StateDir& dir, const std::string& id, const Json& findings) {
  const auto it = [&](const Window& window) { return window.id == id; };
  {
    // One closer at a time: a late one would thaw what the next window has frozen.
    const Lock closing = dir.lockName("closing", 10s);
    const WindowQueue queue = dir.loadWindows();
    const auto window = std::find_if(queue.begin(), queue.end(), it);
    if (window == queue.end()) return;
    const std::vector<Run> runs = window == queue.begin() ? dir.loadRuns() : std::vector<Run>{};
    attempt("record a window", [&] {
      spoolEntry(dir, window->ledger,
                 {EntryKind::window, id, windowRecord(*window, runs, findings)});
    });
    attempt("release a window's jobs", [&] { letGoOf(dir, runs, id, std::nullopt); });
    for (const Cgroup& cgroup : window->foreign) {
      attempt("thaw a foreign cgroup", [&] {
        if (cgroup.freezes()) cgroup.setFrozen(false);
      });
    }
    changeWindows(dir, [&](WindowQueue& stored) { std::erase_if(stored, it); });
  }
  logDecision(fmt::format("window {} is over: {}", id, findings.value("outcome", "")));
  releaseWaitingRuns(dir);
  flushSpool(dir, kShortLockWait);
}

void repairWindows(const StateDir& dir) {
  for (const Window& window : dir.loadWindows()) {
    if (!isAbandoned(window)) continue;
    logRepair(fmt::format("window {} has lost its holder", window.id));
    closeWindow(dir, window.id, {{"outcome", "abandoned"}});
  }
  if (dir.hasWindowFiles() && dir.loadWindows().empty()) changeWindows(dir, [](WindowQueue&) {});
  {
    const Lock closing = dir.lockName("closing", kShortLockWait);
    // Read the runs before the windows, so that a run which a new window has frozen is not thawed
    // by mistake.
    const std::vector<Run> runs = dir.loadRuns();
    const WindowQueue queue = dir.loadWindows();
    letGoOf(dir, runs, "", queue.empty() ? std::nullopt : std::optional(queue.front().id));
  }
  releaseWaitingRuns(dir);
}

}  // namespace runslot
