#include "core/repair/health.h"

#include "core/base/files.h"
#include "core/base/log.h"
#include "core/base/subprocess.h"
#include "core/kernel/host.h"
#include "core/policy/gate.h"
#include "core/policy/placement.h"
#include "core/run/job_kind.h"
#include "core/store/machine.h"
#include "core/store/node_cpus.h"
#include "core/store/state_format.h"

namespace runslot {
namespace {

// After a job has failed through the node's fault, the node takes no jobs for this long. The mark
// has to lapse, since with the gate closed no job comes to show that the fault has passed.
constexpr auto kFaultLasts = 10min;

std::optional<std::string> recentFault(const Path& mark, const ConfigSource& source) {
  std::error_code missing;
  const auto failed = last_write_time(mark, missing);
  if (missing || std::chrono::abs(decltype(failed)::clock::now() - failed) > kFaultLasts ||
      failed < source.lastChange()) {
    return std::nullopt;
  }
  return readIfPresent(mark);
}

std::optional<std::string> faultOf(const ConfigSource& source, const Config& salvaged, Kind kind) {
  try {
    kindOf(kind).requireWorking(salvaged, enforcesAny(salvaged));
    if (!enforcesAny(salvaged)) return std::nullopt;
    const Config config = source.load();
    requireControllers(viewCgroups());
    requireGrantableCpus(config);
    requireTrusted(config.state_dir, "state_dir");
    requireNoOtherFormat(config.state_dir);
    for (const char* program : {"runslot", "runslot-hook"}) std::ignore = requireSibling(program);
    // A full folder could not even take the mark of a fault.
    requireSpace(config.state_dir, kRoomForOneJob);
    return recentFault(StateDir(config.state_dir).faultFile(kind), source);
  } catch (const std::exception& error) {
    return error.what();
  }
}

}  // namespace

std::optional<std::string> Health::closure() const {
  return whyClosed({windows, fmt::to_string(fmt::join(missing_scores, ", "))});
}

void requireGrantableCpus(const Config& config) {
  const Topology flat{.cpus = loadNodeCpus(StateDir(config.state_dir)).cpus()};
  requireUsableCpus({}, {flat, isolatedCpus(), config.reserved_cpus});
}

Health checkHealth(const ConfigSource& source) {
  Health health{.config = source.salvage()};
  const Config& config = health.config;
  const StateDir dir(config.state_dir);
  if (!source.private_pool) {
    health.fault = faultOf(source, config, Kind::container);
    health.plain_fault = faultOf(source, config, Kind::plain);
  }
  health.free = health.grantable = loadNodeCpus(dir).cpus() - isolatedCpus() - config.reserved_cpus;
  attempt("read the node's state", [&] {
    health.windows = dir.liveWindows();
    if (const auto node = dir.loadNodeHeader(); node && node->machine == machineStamp(dir))
      health.free &= node->unowned;
  });
  attempt("read the scores", [&] { health.scores = loadScores(config.ledger.scores()); });
  if (enforcesAny(config))
    health.missing_scores = missingScores(config.required_scores, health.scores);
  return health;
}

}  // namespace runslot
