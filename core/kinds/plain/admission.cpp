#include "core/kinds/plain/admission.h"

#include "core/admission/admit.h"
#include "core/base/log.h"
#include "core/condor/shared_config.h"
#include "core/kernel/mirror.h"
#include "core/node/calls.h"
#include "core/node/node_change.h"
#include "core/supervisor/created.h"

namespace runslot {
namespace {

void startRun(const Config& config, const Starter& starter, const Applicant& job,
              const SlotAd& slot, Supervisor& supervisor) {
  const StateDir dir(config.state_dir);
  const Run run = admit(config, planPlainJob(config, starter, job.peer, *job.leaf, slot),
                        [&](const Run& admitted) { bringUnderGrant(admitted, job.process.pid); });
  noteCreated(dir, run.key, run.id, starter.process.pid, [&](const Run& created) {
    supervisor.adopt(dir, created, Watching::from_the_start);
    return Process::self();
  });
  // The starter has made the leaf without the cap, which belongs there.
  if (run.enforced() && run.hasQuota()) changeGrant(dir, run, kLongLockWait);
  if (supervisor.run() == nullptr)
    throw Error("the job's run could not be saved in state_dir", "see the system log");
  std::ignore = requestStart(dir, run.key);
  supervisor.reload();
}

}  // namespace

void admitPlainJob(const ConfigSource& source, const Config& config, const Starter& starter,
                   const Applicant& job, const SlotAd& slot, Supervisor& supervisor) {
  const Mode mode = config.policyFor(job.subject()).mode;
  const auto start = [&] {
    shareConfig(source);
    // The input transfer may have taken hours, so read the config again. Only the job's policy has
    // to stay as it was.
    Config latest = mode == Mode::enforce ? source.load() : source.salvage();
    latest.policy = config.policy;
    latest.rules = config.rules;
    latest.state_dir = starter.state_dir;
    startRun(latest, starter, job, slot, supervisor);
  };
  if (mode == Mode::enforce) return start();
  if (mode == Mode::observe && attempt("observe a job", start)) return;
  // The weight that HTCondor gave the leaf counts only among siblings, and in the envelope the leaf
  // has none.
  Envelope envelope = starter.envelope;
  envelope.leaf_name = *job.leaf;
  attempt("keep a job's weight", [&] { mirrorLeafWeight(envelope); });
}

void readmit(const Process& process, bool is_ssh_session, Supervisor& supervisor) {
  if (supervisor.run() == nullptr) return;
  if (supervisor.run()->phase == Phase::exited) {
    supervisor.run()->details.get<PlainDetails>().sandbox().reopenUpdateAd();
    supervisor.send(event::Restarted{});
  }
  const Run& run = *supervisor.run();
  if (!run.enforced()) return;
  bringUnderGrant(run, process.pid);
  if (!is_ssh_session) changeGrant(supervisor.dir(), run, kLongLockWait);
}

}  // namespace runslot
