#include "core/kinds/container/arrival.h"

#include "core/base/subprocess.h"
#include "core/condor/startd_config.h"
#include "core/kernel/abis.h"
#include "core/node/plan.h"

namespace runslot {
namespace {

// Our perf modes and windows need the spec, and more of the runtime than a hook sees.
void requireAsksArePossible(const Run& run, const Container& container, Route route) {
  if (route == Route::hooks && (run.wants_node || (run.envelope.adopted && container.asks.perf))) {
    throw Refusal("ask",
                  fmt::format("{} cannot be honoured by hooks alone",
                              run.wants_node ? "RUNSLOT_EXCLUSIVE" : "RUNSLOT_PERF"),
                  "remove it from the job, or run the container through runslot-runtime");
  }
  if (run.perf == PerfMode::self && !run.envelope.adopted && !container.own_pid_namespace) {
    throw Refusal(
        "perf",
        "perf mode self cannot keep a container that shares its PID namespace from watching others",
        "give it a PID namespace of its own, or set RUNSLOT_PERF=deny");
  }
}

}  // namespace

Run planContainer(const Config& config, const Container& container, Arrival arrival) {
  const Subject& subject = container.subject;
  const Policy& policy = config.policyFor(subject);
  JobRequest request{.key = newKey(),
                     .id = arrival.id,
                     .subject = subject,
                     .cpus = requestOf(container.resources, policy.shares_per_cpu),
                     .resources = container.resources,
                     .asks = container.asks,
                     .gpus = container.gpus,
                     .passes_gate = container.condor_self_test,
                     .may_be_admitted = subject.scheduler == "none" && !container.condor_self_test,
                     .creator = arrival.creator};
  const CgroupView view = viewCgroups();
  if (policy.mode == Mode::enforce) requireControllers(view);
  request.envelope =
      arrival.adopted
          ? Envelope{.cgroup = *arrival.adopted, .adopted = true}
          : locateEnvelope(view, {container.cgroups_path, arrival.id, arrival.driver, arrival.crun},
                           request.key);
  if (subject.scheduler != "none") request.job.scheduler = subject.scheduler;
  if (container.condor) request.job = identifyCondorJob(*container.condor);
  if (request.job.id && present(kCondorConfigFile))
    arrival.details.handover = {container.condor->scratch, subject.uid, subject.gid,
                                now().since_epoch, config.condor_wait};
  request.details = arrival.details;

  Run run = planRun(config, std::move(request));
  if (run.enforced()) requireAsksArePossible(run, container, arrival.details.route);
  // HTCondor would put a job that we refuse on hold. Its own gate keeps all but a few from coming.
  if (arrival.details.handover) run.policy.arrivals = Arrivals::wait;
  return run;
}

SpecContext specContextFor(const Config& config, const Run& run) {
  return {requireSibling("runslot-hook"),
          config.state_dir,
          nodeAbis(),
          {},
          run.grant.capped() ? highestQuotaBelow(run.envelope.cgroup.parent()) : std::nullopt};
}

}  // namespace runslot
