#include "core/kinds/plain/plain_job.h"

#include "core/base/files.h"
#include "core/condor/ads.h"
#include "core/kernel/host.h"
#include "core/kinds/plain/trust.h"
#include "core/node/plan.h"
#include "core/node/resize.h"
#include "core/store/node_cpus.h"

namespace runslot {
namespace {

std::int64_t memoryLimitOf(const Cgroup& leaf) {
  const auto limit = leaf.readCount("memory", leaf.v2 ? "memory.max" : "memory.limit_in_bytes");
  // v1 writes "none" as a huge number.
  return limit < std::uint64_t{1} << 60 ? static_cast<std::int64_t>(limit.value_or(0)) : 0;
}

Resize requestFor(double cpus, Resources resources) {
  resources.shares = static_cast<std::uint64_t>(cpus * kWeightPerCpu);
  return {{cpus, std::max(cpus, 1.0)}, resources};
}

// Watching the whole node takes CAP_PERFMON, which nobody can give to a process that has become the
// job's user already.
void requirePerfIsPossible(const Run& run) {
  if (run.enforced() && run.perf == PerfMode::node && perfParanoidLevel().value_or(1) > 0) {
    throw Refusal("perf",
                  "a plain job has no capabilities, so perf mode node works only if every user may "
                  "watch the node",
                  "set kernel.perf_event_paranoid to 0, or run the job in the docker universe");
  }
}

}  // namespace

RUNSLOT_JSON_DEFINE(PlainDetails, handover, kill_signals, hidden_from_startd, rank);

std::optional<std::string> leafOf(const Starter& starter, const Process& process) {
  const Cgroup& cgroup = starter.envelope.cgroup;
  for (const std::string& name : listFolder(cgroup.folder("cpu"), Entries::folders)) {
    const std::vector<pid_t> pids = cgroup.child(name).pids("freezer");
    // On v1 the starter writes the weight only after it has moved the process.
    if (std::count(pids.begin(), pids.end(), process.pid) > 0 &&
        cgroup.child(name).weight().value_or(0) % kWeightPerCpu == 0)
      return name;
  }
  return std::nullopt;
}

bool needsStartdsWord(const Starter& starter, const ucred& first, const std::string& leaf) {
  const Sandbox sandbox{scratchOf(starter.process), first.uid, first.gid};
  return !starter.envelope.cgroup.child(leaf).weight() ||
         isBeyondWeights(parseNumber<double>(adValue(sandbox.read(".machine.ad"), "Cpus"))) ||
         FirstEnvironment(first.pid)["RUNSLOT_EXCLUSIVE"];
}

double requestOfLeaf(const Starter& starter, const std::string& leaf, const SlotAd& slot) {
  return cpusOfSlot(starter.envelope.cgroup.child(leaf).weight(), slot.cpus);
}

bool runsDockerJob(const Starter& starter) {
  const auto folder = slotFolder(scratchOf(starter.process));
  const auto recovery = folder ? readIfPresent(fmt::format("{}.recover", *folder)) : std::nullopt;
  return !adValue(recovery.value_or(""), "DockerContainerName").empty();
}

Run planPlainJob(const Config& config, const Starter& starter, const ucred& first,
                 const std::string& leaf, const SlotAd& slot) {
  const Sandbox sandbox{scratchOf(starter.process), first.uid, first.gid};
  const FirstEnvironment variables(first.pid);
  JobRequest request{
      .key = starter.key,
      .id = shortId(starter.key),
      .subject = {.uid = first.uid,
                  .gid = first.gid,
                  .scheduler = "htcondor",
                  .kind = Kind::plain,
                  .cpus = requestOfLeaf(starter, leaf, slot),
                  .owner = slot.job.owner},
      .job = slot.job.id ? slot.job : Job{.scheduler = "htcondor", .slot = starter.slot},
      .asks = {variables["RUNSLOT_PERF"], variables["RUNSLOT_EXCLUSIVE"],
               variables["RUNSLOT_WINDOW"], variables["RUNSLOT_BACKFILL"]},
      .gpus = gpuNamesIn(variables[kAssignedGpusVariable].value_or("")),
      .envelope = starter.envelope,
      .creator = Process::self(),
      .parent = starter.process};
  // Any job may choose to be backfill, so we can trust its own copy of the slot's ad until the
  // startd answers.
  if (sameWord(adValue(sandbox.read(".machine.ad"), "BackfillSlot"), "true"))
    request.job.in_backfill_slot = true;
  request.envelope.leaf_name = leaf;
  const Cgroup cgroup = request.envelope.leaf();
  const Resize wanted =
      requestFor(request.subject.cpus, {.memory_limit_bytes = memoryLimitOf(cgroup)});
  request.cpus = wanted.cpus;
  request.resources = wanted.resources;
  // If the starter has chosen CPUs for this job, the job gets exactly those. An affinity that the
  // site gave to all of HTCondor is only a bound.
  if (const auto assigned =
          assignedCpus(starter.environment, starter.slot.value_or(""),
                       [&](const std::string& name) { return starter.setting(name); })) {
    request.resources.cpuset = *assigned;
    request.cpus.is_cpuset = true;
  } else if (const CpuSet bound = affinityOf(starter.process.pid);
             !(NodeCpus{}.visible() - isolatedCpus()).within(bound)) {
    request.resources.cpuset = bound;
  }
  const std::string job_ad = sandbox.read(".job.ad");
  request.details = PlainDetails{
      .handover = {sandbox.scratch, first.uid, first.gid, now().since_epoch, config.condor_wait},
      .kill_signals = killSignalsIn(job_ad),
      .hidden_from_startd = hidesScratch(starter.process),
      .rank = rankIn(job_ad)};

  if (config.policyFor(request.subject).mode == Mode::enforce) requireControllers(viewCgroups());
  Run run = planRun(config, std::move(request));
  requirePerfIsPossible(run);
  // The job waits rather than being refused. The gate in START keeps most jobs from coming while
  // the node is closed.
  run.policy.arrivals = Arrivals::wait;
  return run;
}

void resizeToSlot(const StateDir& dir, const Run& run, const SlotAd& slot) {
  Resize wanted = requestFor(isBeyondWeights(slot.cpus)
                                 ? *slot.cpus
                                 : static_cast<double>(run.resources.shares) / kWeightPerCpu,
                             run.resources);
  wanted.cpus.is_cpuset = run.grant.given_is_request;
  wanted.to_backfill = slot.job.in_backfill_slot && !run.grant.isBackfill();
  if (wanted.resources != run.resources || wanted.to_backfill) resize(dir, run, wanted);
}

void bringUnderGrant(const Run& run, pid_t process) {
  if (!run.enforced()) return;
  Cgroup leaf = run.envelope.leaf();
  if (leaf.v2) {
    // As long as the envelope hands cpuset down, systemd cannot take that controller away from the
    // envelope.
    enableController(leaf.folder("cpuset"), "cpuset");
  } else {
    std::erase_if(leaf.folders, [](const auto& folder) {
      return folder.first != "cpuset" && folder.first != "perf_event";
    });
    leaf.moveHere(process);
  }
  clearAffinity(process);
}

}  // namespace runslot
