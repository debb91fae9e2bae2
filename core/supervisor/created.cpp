#include "core/supervisor/created.h"

#include "core/base/files.h"
#include "core/base/log.h"
#include "core/node/node_change.h"
#include "core/node/resize.h"
#include "core/policy/gate.h"
#include "core/run/job_kind.h"
#include "core/supervisor/supervisor.h"

namespace runslot {
namespace {

void requireInEnvelope(const Run& run, pid_t init) {
  const std::vector<pid_t> pids = run.envelope.cgroup.pids();
  if (std::count(pids.begin(), pids.end(), init) > 0) return;
  throw Refusal(
      "escaped",
      fmt::format("the runtime did not put the job in {}", run.envelope.cgroup.folder("cpu")),
      "use a runtime and a cgroup driver that honour linux.cgroupsPath");
}

}  // namespace

void noteCreated(const StateDir& dir, std::string_view key, const std::string& id, pid_t init,
                 const std::function<Process(const Run&)>& supervise) {
  const auto watch = [&](const Run& run) {
    if (run.enforced() && run.kind == Kind::container) requireInEnvelope(run, init);
    Process supervisor;
    attempt("start a supervisor", [&] {
      supervisor = supervise ? supervise(run) : startSupervisor(dir, run, Watching::from_the_start);
    });
    return supervisor;
  };
  std::optional<Step> result;
  try {
    result = execute(dir, key, event::Created{Process::of(init), id},
                     {.patience = 10s, .supervise = watch});
  } catch (const Refusal&) {
    throw;
  } catch (const std::exception& error) {
    logFault(fmt::format("could not record the creation of run {}: {}", key, error.what()));
  }
  if (!result) return;
  const Run& run = result->run;
  if (result->outcome == Outcome::gate_closed)
    throw Refusal("window", whyClosed(dir.loadGate()).value_or("the node is closed"),
                  "try again later");
  if (result->outcome == Outcome::out_of_turn) {
    if (!run.enforced()) return;  // it only goes unrecorded
    throw Refusal("escaped", "this bundle carries another container's grant",
                  "run it through runslot-runtime");
  }
  if (run.enforced() && (run.limits_are_stale || hasQuotaTwice(run)))
    changeGrant(dir, run, kLongLockWait);
  attempt("prepare a job", [&] {
    mirrorLeaf(run);
    // Where we are only a hook, the job may still have its launcher's affinity.
    if (run.enforced() && kindOf(run).waiting(run) == Waiting::never) clearAffinity(init);
    if (hasCounters(run)) awaitCounters(dir, run);
  });
}

}  // namespace runslot
