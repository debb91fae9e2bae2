#include "core/node/calls.h"

#include "core/base/log.h"
#include "core/node/restore.h"

namespace runslot {

bool requestStart(const StateDir& dir, std::string_view key, const event::Start& start) {
  for (bool restored = false;; restored = true) {
    if (const auto result = tryExecute(dir, key, start, {.patience = 10s})) {
      if (result->run.phase != Phase::waiting) return true;
      logDecision(fmt::format("{} waits for the node", result->run));
      return false;
    }
    const Run run = loadOrAwaitRun(dir, key).value_or(Run{});
    if (run.phase == Phase::waiting) return false;
    if (!restored) continue;
    // Accounting never fails a job, but a job that cannot be held must not run in a window.
    if (!mustWait(run, dir.loadGate())) return true;
    std::this_thread::sleep_for(200ms);
  }
}

void awaitRelease(const StateDir& dir, const Run& run, const Process& first) {
  while (!first.waitForExit(50ms)) {
    const auto stored = dir.loadRun(run.key);
    if (stored && stored->phase != Phase::waiting) return;
    // Whoever opens the gate releases the job, but may have died.
    if (dir.hasAbandonedWindow()) callHook("sweep", dir, run);
    if (stored && !mustWait(*stored, dir.loadGate())) tryExecute(dir, run.key, event::Check{});
  }
}

std::optional<Run> beginCall(const StateDir& dir, std::string_view key, Nanos lasts) {
  for (;; std::this_thread::sleep_for(5ms)) {
    auto result = tryExecute(dir, key, event::CallBegins{lasts});
    if (!result) return dir.loadRun(key);
    if (result->outcome != Outcome::again_later) return std::move(result->run);
  }
}

}  // namespace runslot
