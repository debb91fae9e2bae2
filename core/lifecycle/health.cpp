#include "core/lifecycle/health.h"

#include "core/base/files.h"
#include "core/base/log.h"
#include "core/kernel/host.h"
#include "core/lifecycle/gate.h"
#include "core/node/machine.h"
#include "core/policy/placement.h"

namespace runslot {
namespace {

// With the gate closed no job comes to show that a fault has passed, so it has to lapse.
constexpr auto kFaultLasts = 10min;

std::optional<std::string> recentFault(const StateDir& dir, const Path& config_file) {
  std::error_code missing;
  const auto failed = last_write_time(dir.faultFile(), missing);
  if (missing || failed + kFaultLasts < decltype(failed)::clock::now() ||
      failed < last_write_time(config_file, missing)) {
    return std::nullopt;
  }
  return readIfPresent(dir.faultFile());
}

bool enforcesAny(const Config& config) {
  const auto enforces = [](const Rule& rule) { return rule.policy.mode == Mode::enforce; };
  return config.policy.mode == Mode::enforce ||
         std::any_of(config.rules.begin(), config.rules.end(), enforces);
}

std::optional<std::string> faultOf(const ConfigSource& source, const Config& salvaged) {
  try {
    std::ignore = findRuntime(salvaged);
    if (!enforcesAny(salvaged)) return std::nullopt;
    const Config config = source.load();
    requireControllers(viewCgroups());
    requireGrantableCpus(config);
    requireTrusted(config.state_dir, "state_dir");
    return recentFault(StateDir(config.state_dir), source.file);
  } catch (const std::exception& error) {
    return error.what();
  }
}

}  // namespace

std::optional<std::string> Health::closure() const {
  if (!windows.empty()) return closedBy(windows.front());
  if (!missing_scores.empty()) return closedUntil(join(missing_scores, ", "));
  return std::nullopt;
}

void requireGrantableCpus(const Config& config) {
  const Topology flat{.cpus = onlineCpus()};
  requireUsableCpus({}, {flat, isolatedCpus(), config.reserved_cpus});
}

Health checkHealth(const ConfigSource& source) {
  Health health{.config = source.salvage()};
  const Config& config = health.config;
  const StateDir dir(config.state_dir);
  health.fault = faultOf(source, config);
  health.free = health.grantable = onlineCpus() - isolatedCpus() - config.reserved_cpus;
  attempt("read the node's state", [&] {
    health.windows = dir.liveWindows();
    if (const auto node = dir.loadNodeHeader(); node && node->machine == machineStamp())
      health.free &= node->unowned;
  });
  attempt("read the scores", [&] { health.scores = loadScores(config.ledger.scores()); });
  if (enforcesAny(config))
    health.missing_scores = missingScores(config.required_scores, health.scores);
  return health;
}

}  // namespace runslot
