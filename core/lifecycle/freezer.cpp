#include "core/lifecycle/freezer.h"

#include <algorithm>

#include "core/base/log.h"

namespace runslot {
namespace {

bool runtimeIsBusy(const Run& run) {
  // `run` and a foreground `exec` last as long as the job; they are done with it much sooner.
  if (run.route != Route::create && run.init.stat().value_or(ProcessStat{}).has_executed &&
      run.calls.size() <= 1) {
    return false;
  }
  return std::any_of(run.calls.begin(), run.calls.end(), [](const Call& call) {
    return uptime() < call.deadline && call.process.alive();
  });
}

}  // namespace

bool freezeFor(const StateDir& dir, std::string_view key, std::string_view window) {
  const Lock lock = dir.lockName(key, kBriefly);
  std::optional<Run> run = dir.loadRun(key);
  if (!run || run->ended()) return true;
  const WindowQueue queue = dir.loadWindows();
  if (queue.empty() || queue.front().id != window || runtimeIsBusy(*run)) return false;
  const Cgroup& cgroup = run->envelope.cgroup;
  if (!run->suspension.frozen) {
    // An adopted container has one freezer for both, and the user's pause must outlast ours.
    if (run->envelope.adopted && cgroup.freezes()) return true;
    // Written first, so that whoever finds the window gone knows to thaw it.
    run->suspension.set(&Suspension::frozen, true, uptime());
    dir.saveRun(*run);
  }
  // Each write makes v1 try again for a task that it missed.
  if (!cgroup.frozen()) cgroup.setFrozen(true);
  return cgroup.frozen();
}

void thaw(const StateDir& dir, std::string_view key) {
  // Before the lock, whose holder may be stopped.
  if (const auto run = dir.loadRun(key); run && run->envelope.cgroup.freezes())
    run->envelope.cgroup.setFrozen(false);
  dir.changeRun(key, kBriefly, [](Run& run) {
    if (!run.suspension.frozen) return false;
    if (run.envelope.cgroup.freezes()) run.envelope.cgroup.setFrozen(false);
    run.suspension.set(&Suspension::frozen, false, uptime());
    return true;
  });
}

void killIfFrozen(const StateDir& dir, const Run& run) {
  if (!run.suspension.frozen) return;
  attempt("let a frozen container die", [&] {
    run.envelope.cgroup.killAll();
    thaw(dir, run.key);
  });
}

void notePause(const StateDir& dir, std::string_view key, bool paused) {
  const Nanos time = uptime();
  attempt("note a pause", [&] {
    dir.changeRun(key, kBriefly, [&](Run& run) {
      run.suspension.set(&Suspension::paused, paused, time);
      return !run.ended();
    });
  });
}

}  // namespace runslot
