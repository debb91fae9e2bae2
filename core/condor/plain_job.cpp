#include "core/condor/plain_job.h"

#include "core/base/files.h"
#include "core/condor/ads.h"
#include "core/condor/plain_kind.h"
#include "core/condor/sandbox.h"
#include "core/kernel/host.h"
#include "core/lifecycle/draft.h"

namespace runslot {
namespace {

// HTCondor gives a job's cgroup this weight for each CPU of its slot.
constexpr int kWeightPerCpu = 100;
// cgroup v2 takes no weight above 10,000, and then keeps the default, which is that of one CPU.
constexpr int kMostCpusInWeight = 100;

template <typename Number>
Number numberIn(const Cgroup& cgroup, const char* controller, const char* file) {
  return parseNumber<Number>(trim(cgroup.read(controller, file).value_or(""))).value_or(0);
}

int weightOfLeaf(const Cgroup& leaf) {
  return numberIn<int>(leaf, "cpu", leaf.v2 ? "cpu.weight" : "cpu.shares");
}

std::int64_t memoryLimitOf(const Cgroup& leaf) {
  const auto limit =
      numberIn<std::int64_t>(leaf, "memory", leaf.v2 ? "memory.max" : "memory.limit_in_bytes");
  return limit < std::int64_t{1} << 60 ? limit : 0;  // v1 writes "none" as a huge number
}

// The job can forge its .machine.ad, so that only tells us when to ask the startd.
double cpusOfSlot(const Starter& starter, const Cgroup& leaf, const Sandbox& sandbox,
                  const std::optional<std::string>& slot) {
  const double weighed = static_cast<double>(weightOfLeaf(leaf)) / kWeightPerCpu;
  const auto claimed = parseNumber<int>(adValue(sandbox.read(".machine.ad"), "Cpus"));
  if (weighed > 1 || claimed <= kMostCpusInWeight || !slot) return weighed;
  return askStartd(starter.startd, *slot, starter.settings).cpus.value_or(weighed);
}

// Watching the whole node takes CAP_PERFMON, which nobody can give to a process that has become the
// job's user already.
void requirePerfIsPossible(const Run& run) {
  if (run.enforced() && run.perf == PerfMode::node && perfParanoidLevel().value_or(1) > 0) {
    throw Refusal("perf", "a plain job can watch the whole node only where any user may",
                  "set kernel.perf_event_paranoid to 0, or run the job in the docker universe");
  }
}

}  // namespace

std::optional<std::string> awaitLeaf(const Starter& starter, const Process& process) {
  const Cgroup& cgroup = starter.envelope.cgroup;
  std::optional<std::string> found;
  // On v1 the starter moves the process only after its exec, and writes the weight after that.
  const auto look = [&] {
    for (const std::string& name : listFolder(cgroup.folder("cpu"), Entries::folders)) {
      const std::vector<pid_t> pids = cgroup.child(name).pids("freezer");
      if (std::count(pids.begin(), pids.end(), process.pid) > 0 &&
          weightOfLeaf(cgroup.child(name)) % kWeightPerCpu == 0)
        found = name;
    }
    return found || !process.alive();
  };
  waitUntil(cgroup.v2 ? 0s : 10s, look);
  return found;
}

bool runsDockerJob(const Starter& starter) {
  const auto folder = slotFolder(scratchOf(starter.process));
  const auto recovery = folder ? readIfPresent(fmt::format("{}.recover", *folder)) : std::nullopt;
  return !adValue(recovery.value_or(""), "DockerContainerName").empty();
}

Run draftPlainJob(const Config& config, const Starter& starter, const ucred& first,
                  const std::string& leaf) {
  const Sandbox sandbox{scratchOf(starter.process), first.uid, first.gid};
  JobRequest request{
      .key = starter.key,
      .id = shortId(starter.key),
      .subject = {first.uid, first.gid, "htcondor", Kind::plain},
      .job = {.scheduler = "htcondor", .slot = starter.slot},
      .asks = {variableOf(first.pid, "RUNSLOT_PERF"), variableOf(first.pid, "RUNSLOT_EXCLUSIVE"),
               variableOf(first.pid, "RUNSLOT_WINDOW")},
      .gpus = gpuNamesIn(variableOf(first.pid, kAssignedGpusVariable).value_or("")),
      .envelope = starter.envelope,
      .creator = Process::self(),
      .parent = starter.process};
  request.envelope.leaf_name = leaf;
  const Cgroup cgroup = request.envelope.leaf();
  const double cpus = cpusOfSlot(starter, cgroup, sandbox, request.job.slot);
  request.cpus = {cpus, std::max(cpus, 1.0)};
  request.resources = {.shares = static_cast<std::uint64_t>(cpus * kWeightPerCpu),
                       .memory_limit_bytes = memoryLimitOf(cgroup)};
  // An affinity that the site gave to all of HTCondor is a bound. One that the starter has chosen
  // for this job, under ASSIGN_CPU_AFFINITY, names the very CPUs.
  if (const CpuSet affinity = affinityOf(first.pid);
      !(onlineCpus() - isolatedCpus()).within(affinity)) {
    request.resources.cpuset = affinity;
    request.cpus.is_cpuset = affinity != affinityOf(starter.process.pid);
  }
  request.details = PlainDetails{
      .handover = {sandbox.scratch, first.uid, first.gid, now().since_epoch, config.condor_wait},
      .kill_signals = killSignalsIn(sandbox.read(".job.ad"))};

  if (config.policyFor(request.subject).mode == Mode::enforce) requireControllers(viewCgroups());
  Run run = draftRun(config, std::move(request));
  requirePerfIsPossible(run);
  // HTCondor's own gate keeps all but a few jobs from coming while the node is closed.
  run.policy.arrivals = Arrivals::wait;
  return run;
}

void bringUnderGrant(const Run& run, pid_t process) {
  if (!run.enforced()) return;
  Cgroup leaf = run.envelope.leaf();
  if (leaf.v2) {
    // While the envelope hands it down, systemd cannot take the controller away from the envelope.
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
