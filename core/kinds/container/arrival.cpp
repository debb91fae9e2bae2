#include "core/kinds/container/arrival.h"

#include <sys/stat.h>

#include "core/base/subprocess.h"
#include "core/condor/startd_config.h"
#include "core/kernel/abis.h"
#include "core/kernel/host.h"
#include "core/kinds/container/engine_names.h"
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
    throw Refusal("perf",
                  "perf mode self would let this container watch other processes, since it shares "
                  "a PID namespace",
                  "give it a PID namespace of its own, or set RUNSLOT_PERF=deny");
  }
}

// The owner of the folder that `variable` names, or if that is root, the container's user. The
// runtime is about to mount the folder, so looking at it adds no risk of a hang.
std::string ownerByFolder(const Container& container, std::string_view variable) {
  struct stat folder {};
  const std::string path = container.origin.variable(variable).value_or("");
  const bool is_users = ::stat(path.c_str(), &folder) == 0 && folder.st_uid != 0;
  return userName(is_users ? folder.st_uid : container.uid);
}

// The caller has taken the CPUs that a job really reserves out of its cgroup for the other jobs.
bool overlapsSharedCpus(const Caller& caller, const CpuSet& cpus) {
  if (caller.shared_cgroup_v2.empty()) return false;
  const Cgroup root = viewCgroups().root;
  const auto shared =
      root.child(std::string(root.v2 ? caller.shared_cgroup_v2 : caller.shared_cgroup_v1))
          .read("cpuset", "cpuset.cpus");
  return CpuSet::tryParse(trim(shared.value_or(""))).value_or(CpuSet{}).intersects(cpus);
}

}  // namespace

Container meetContainer(const Config& config, const Json& spec, std::string_view id) {
  EngineNames names = readEngineNames(spec);
  if (!names.name && !id.empty() && !isEngineId(id)) names.name = id;
  Container container = readContainer(spec, std::move(names));
  Job& job = container.job;
  const Caller& caller = container.caller();
  if (!caller.owners_folder_variable.empty())
    job.owner = ownerByFolder(container, caller.owners_folder_variable);
  if (overlapsSharedCpus(caller, container.resources.cpuset))
    container.resources.cpuset_is_shared = true;
  if (container.condor && (config.hasRuleForOwners() || container.modeIn(config) != Mode::off)) {
    const Job of_engine = std::exchange(job, identifyCondorJob(*container.condor));
    job.name = of_engine.name;
    job.image = of_engine.image;
  }
  return container;
}

Run planContainer(const Config& config, const Container& container, Arrival arrival) {
  const Subject subject = container.subject();
  const Policy& policy = config.policyFor(subject);
  JobRequest request{
      .key = newKey(),
      .id = arrival.id,
      .subject = subject,
      .job = container.job,
      .cpus = requestOf(container.caller(), container.resources, policy.shares_per_cpu),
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
          : locateEnvelope(
                view, {container.origin.cgroups_path, arrival.id, arrival.driver, arrival.crun},
                request.key);
  if (request.job.id && present(kCondorConfigFile))
    arrival.details.handover = {container.condor->scratch, subject.uid, subject.gid,
                                now().since_epoch, config.condor_wait};
  request.details = arrival.details;

  Run run = planRun(config, std::move(request));
  if (run.enforced()) requireAsksArePossible(run, container, arrival.details.route);
  // HTCondor would put a job that we refuse on hold, so the job waits instead. The gate in START
  // keeps most jobs from coming at all.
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
