#include "core/admission/admit.h"

#include "core/admission/allocate.h"
#include "core/base/files.h"
#include "core/base/log.h"
#include "core/node/confinement.h"
#include "core/repair/sweep.h"
#include "core/store/node_cpus.h"
#include "core/store/spool.h"
#include "core/store/state_format.h"
#include "core/window/gate.h"

namespace runslot {
namespace {

// Whether the next job would fail in the same way.
bool isNodesFault(const std::exception& error, const Run& run) {
  if (!run.enforced() || dynamic_cast<const Refusal*>(&error) != nullptr) return false;
  // All of HTCondor's jobs have the same parent cgroup. Others choose their own.
  return dynamic_cast<const ParentError*>(&error) == nullptr || run.job.scheduler == "htcondor";
}

Admission awaitAdmission(const Config& config, const StateDir& dir, Run& run, IfNoRoom if_no_room) {
  try {
    dir.prepare();
    chooseNodeCpusAgain(dir);
    refreshScoreGate(config);
    followConfinement(config, &run.envelope);
    if (dir.hasAbandonedWindow()) sweep(dir, config.ledger);
    for (;; awaitGate(dir, run)) {
      const Admission result = allocate(config, run, if_no_room);
      if (result != Admission::must_wait || if_no_room == IfNoRoom::wait) return result;
    }
  } catch (const std::exception& error) {
    if (!isNodesFault(error, run)) throw;
    // No mark is needed for jobs of another format: checkHealth() sees them until they have ended.
    if (!hasOtherFormat(dir.root())) markFaulty(dir, run.kind, error.what());
    throw NodeFault(error.what());
  }
}

// False if the job is to wait for room.
bool enterNode(const Config& config, Run& run, IfNoRoom if_no_room,
               const std::function<void(const Run&)>& pass_on) {
  const StateDir dir(config.state_dir);
  const Admission admission = awaitAdmission(config, dir, run, if_no_room);
  if (admission == Admission::must_wait) return false;
  try {
    pass_on(run);
  } catch (const std::exception&) {
    withdraw(dir, run);
    throw;
  }
  if (const Path mark = dir.faultFile(run.kind); present(mark))
    attempt("clear the fault", [&] { removeFile(mark); });
  logDecision(fmt::format("{}{}{}; run {}", run, run.enforced() ? " gets " : " would get ",
                          describeGrant(run), run.key));
  // One job in 256 also sweeps for leftovers that give no sign, such as the notes of exempt
  // containers.
  if (admission == Admission::admitted_needs_sweep || run.key.ends_with("00") || hasLeftovers(dir))
    sweep(dir, config.ledger);
  return true;
}

}  // namespace

Run admit(const Config& config, Run planned, const std::function<void(const Run&)>& pass_on) {
  enterNode(config, planned, IfNoRoom::follow_policy, pass_on);
  return planned;
}

std::optional<Run> admitIfRoom(const Config& config, Run planned,
                               const std::function<void(const Run&)>& pass_on) {
  if (!enterNode(config, planned, IfNoRoom::wait, pass_on)) return std::nullopt;
  return planned;
}

void markFaulty(const StateDir& dir, Kind kind, std::string_view why) {
  attempt("mark the node as faulty", [&] {
    requireTrusted(dir.root(), "state_dir");
    makeFolder(dir.root(), 0755);
    replaceFile(dir.faultFile(kind), printable(why), {0644});
  });
}

void noteRefusal(const Config& config, std::string_view id, const std::exception& error) {
  const auto* refusal = dynamic_cast<const Refusal*>(&error);
  const std::string line = fmt::format("refused job {}: {}", displayName(id), error.what());
  (refusal != nullptr ? logDecision : logFault)(line);
  if (!isRealRoot()) return;
  attempt("count a refusal", [&] {
    const StateDir dir(config.state_dir);
    dir.prepare();
    const Json body{{"id", id.substr(0, 256)},
                    {"reason", refusal != nullptr ? refusal->reason : "error"},
                    {"message", error.what()},
                    {"recorded", rfc3339(now().since_epoch)}};
    spoolEntry(dir, config.ledger, {EntryKind::refusal, newKey(), body});
    flushSpool(dir, 100ms);
  });
}

}  // namespace runslot
