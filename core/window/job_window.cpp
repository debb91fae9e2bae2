#include "core/window/job_window.h"

#include "core/base/log.h"
#include "core/kernel/helper.h"
#include "core/policy/gate.h"
#include "core/run/events.h"
#include "core/run/facts.h"
#include "core/window/holder.h"
#include "core/window/quiet.h"

namespace runslot {
namespace {

void holdUntilJobEnds(const StateDir& dir, const Run& run, WindowHolder& holder) {
  const auto job_lives = [&] {
    const auto stored = dir.loadRun(run.key);
    return stored && !stored->ended() && (stored->created ? stored->init.alive() : inCall(*stored));
  };
  while (!holder.advance().empty()) {
    if (!job_lives()) return holder.close({{"outcome", "interrupted"}});
    if (!holder.keep()) {
      logFault(fmt::format("killing {}: the node did not empty within window.max_seconds", run));
      run.init.signal(SIGKILL);
      run.init.waitForExit(kShortLockWait);
      return holder.close({{"outcome", "timeout"}});
    }
    std::this_thread::sleep_for(50ms);
  }
  const QuietMeter meter(dir, holder.window());
  changeGrant(dir, run, kLongLockWait, [](Grant& grant) { grant.in_window = true; });
  execute(dir, run.key, event::Join{holder.window().id}, {.patience = kLongLockWait});
  bool in_time = true;
  while (job_lives() && (in_time = holder.keep())) {
    const Process init = dir.loadRun(run.key).value_or(run).init;
    if (init.pid == 0) std::this_thread::sleep_for(20ms);
    init.waitForExit(500ms);
  }
  Json findings = meter.findings();
  findings["outcome"] = in_time ? "finished" : "timeout";
  holder.close(findings);
}

}  // namespace

void holdForJob(const StateDir& dir, const std::string& key) {
  const Lock once = dir.lockName(fmt::format("hold {}", key), 10s);
  const auto run = dir.loadRun(key);
  const auto queued = [&] { return hasOwnWindow(dir.loadWindows(), key); };
  if (!run || !run->wants_node || run->window || queued()) return;
  const Process helper = startHelper("runslot-holder", HelperMove::before_return, [&] {
    const bool held = attempt("hold the node for a job", [&] {
      WindowHolder holder(dir,
                          {.user = run->job.owner.value_or(fmt::format("uid {}", run->uid)),
                           .run = key,
                           .ledger = run->ledger},
                          *run->wants_node);
      holdUntilJobEnds(dir, *run, holder);
    });
    if (!held && !dir.loadRun(key).value_or(*run).start)
      run->init.signal(SIGKILL);  // or it would wait for ever
  });
  waitUntil(20s, [&] { return queued() || !helper.alive(); });
}

void awaitOwnWindow(const StateDir& dir, const Run& run) {
  callHook("hold", dir, run);
  while (!dir.loadRun(run.key).value_or(run).window) {
    if (!hasOwnWindow(dir.loadWindows(), run.key)) {
      throw Refusal("window", "the job asked for the node, and did not get it in time",
                    "raise window.max_seconds");
    }
    std::this_thread::sleep_for(50ms);
  }
}

}  // namespace runslot
