#include "core/lifecycle/gate.h"

#include <algorithm>

#include "core/base/files.h"
#include "core/lifecycle/sweep.h"
#include "core/node/scores.h"

namespace runslot {

std::string closedBy(const Window& window) {
  return cat("a benchmark window of ", printable(window.user), " has closed the node");
}

std::string closedUntil(std::string_view missing_scores) {
  return cat("the node is closed until these scores are published: ", missing_scores);
}

std::optional<std::string> closureFor(const StateDir& dir, const Run& run) {
  if (!run.enforced() || run.passes_gate) return std::nullopt;
  if (const WindowQueue queue = dir.loadWindows(); !queue.empty()) {
    if (run.window == queue.front().id) return std::nullopt;
    return closedBy(queue.front());
  }
  const auto missing = run.job.scheduler ? readIfPresent(dir.gateFile()) : std::nullopt;
  if (missing) return closedUntil(*missing);
  return std::nullopt;
}

void refuseAtGate(const std::string& closure, const std::string& remedy) {
  throw Refusal("window", closure, remedy);
}

void awaitGate(const StateDir& dir, const Run& run) {
  while (closureFor(dir, run)) {
    std::this_thread::sleep_for(100ms);
    if (hasAbandonedWindow(dir)) sweep(dir, run.ledger);
  }
}

void refreshScoreGate(const Config& config) {
  const StateDir dir(config.state_dir);
  const std::string missing =
      config.required_scores.empty()
          ? ""
          : join(missingScores(config.required_scores, loadScores(config.ledger.scores())), ", ");
  if (readIfPresent(dir.gateFile()).value_or("") == missing) return;
  const Lock lock = dir.lockName("gate", kBriefly);
  if (missing.empty()) {
    removeFile(dir.gateFile());
  } else {
    replaceFile(dir.gateFile(), missing, {0644});
  }
}

bool hasAbandonedWindow(const StateDir& dir) {
  const WindowQueue queue = dir.loadWindows();
  if (queue.empty()) return dir.hasWindowFiles();  // damaged, or half written
  return std::any_of(queue.begin(), queue.end(),
                     [](const Window& window) { return window.abandoned(); });
}

}  // namespace runslot
