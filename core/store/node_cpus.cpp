#include "core/store/node_cpus.h"

#include "core/base/files.h"
#include "core/base/random.h"
#include "core/kernel/delegation.h"
#include "core/policy/cpu_choice.h"

namespace runslot {
namespace {

// The kernel counts idle time in hundredths of a second.
constexpr Nanos kShortestLook = 100ms;
constexpr Nanos kLongestLook = 60s;

// In a container with a cgroup namespace, this is the container's own cgroup.
Cgroup topCgroup() {
  constexpr std::string_view top = "/sys/fs/cgroup";
  static const bool v2 = present(Path(top) / "cgroup.controllers");
  if (v2) return {true, {{kUnified, std::string(top)}}};
  return {false, {{"cpu", fmt::format("{}/cpu", top)}, {"cpuset", fmt::format("{}/cpuset", top)}}};
}

bool hasJobs(const StateDir& dir) {
  const std::vector<Run> runs = dir.loadRuns();
  return std::any_of(runs.begin(), runs.end(), [](const Run& run) {
    return run.boot == bootId() && !run.ended() &&
           (run.init.alive() || run.parent.value_or(Process{}).alive());
  });
}

}  // namespace

RUNSLOT_JSON_DEFINE(NodeCpus, host, boot, home, bound, most_cpus, chosen, busy, chosen_at);

CpuSet NodeCpus::visible() const {
  CpuSet cpus = onlineCpus();
  for (const CpuSet& outer : {(home ? *home : topCgroup()).allowedCpus(), bound}) {
    if (outer.intersects(cpus)) cpus &= outer;
  }
  return cpus;
}

int NodeCpus::size() const {
  const double quota = quotaAround(home ? *home : topCgroup()).value_or(CpuSet::kLimit);
  const int whole = static_cast<int>(std::clamp<double>(quota + 0.01, 1, CpuSet::kLimit));
  return most_cpus > 0 ? std::min(whole, most_cpus) : whole;
}

CpuSet NodeCpus::cpus() const {
  CpuSet all = visible();
  const int most = size();
  return most >= all.size() ? all : chooseCpus(all - isolatedCpus(), most, chosen, {}, {}, 0);
}

NodeCpus loadNodeCpus(const StateDir& dir) {
  return readStored<NodeCpus>(dir.nodeCpusFile()).value_or(NodeCpus{});
}

NodeCpus callersCpus(int most_cpus) {
  NodeCpus ours{hostName(), bootId(), homeOf(viewCgroups()), {}, most_cpus};
  if (const CpuSet own = affinityOf(::getpid()); !(ours.visible() - isolatedCpus()).within(own))
    ours.bound = own;
  return ours;
}

void claimPrivatePool(const StateDir& dir, const NodeCpus& callers) {
  const auto isTheCallers = [&](const NodeCpus& ours) {
    return ours.boot == callers.boot && ours.home && ours.home->folders == callers.home->folders &&
           ours.bound == callers.bound && ours.most_cpus == callers.most_cpus;
  };
  if (isTheCallers(loadNodeCpus(dir))) return;
  dir.prepare();
  const Lock turn = dir.lockName("pool", kLongLockWait);
  const NodeCpus ours = loadNodeCpus(dir);
  if (isTheCallers(ours)) return;
  if (ours.home && ours.boot == callers.boot && ours.home->exists()) {
    const Path folder = dir.root().parent_path();
    if (ours.visible() != callers.visible()) {
      throw Error(fmt::format("{} is the pool of CPUs {}, and this process has CPUs {}", folder,
                              ours.visible(), callers.visible()),
                  "give each set of CPUs a folder of its own");
    }
    if (ours.home->folders != callers.home->folders && hasJobs(dir)) {
      throw Error(fmt::format("{} has jobs that were started from another cgroup", folder),
                  "give each pilot or unit a folder of its own");
    }
  }
  replaceFile(dir.nodeCpusFile(), dump(callers), {0644});
}

void requireThisHost(const StateDir& dir) {
  if (const NodeCpus ours = loadNodeCpus(dir); ours.home && ours.host != hostName()) {
    const Path folder = dir.root().parent_path();
    throw Error(fmt::format("{} is a pool on the host {}", folder, inQuotes(ours.host)),
                fmt::format("give each host a folder of its own; `runslot history --ledger "
                            "{}/usage.db` reads this one's",
                            folder));
  }
}

void chooseNodeCpusAgain(const StateDir& dir) {
  if (const NodeCpus ours = loadNodeCpus(dir); ours.size() >= ours.visible().size()) return;
  const Lock turn = dir.lockName("pool", kLongLockWait);
  NodeCpus ours = loadNodeCpus(dir);
  const Nanos age = uptime() - ours.chosen_at;
  if (age >= 0s && age < kShortestLook) return;
  if (ours.busy.empty() || age < 0s || age > kLongestLook) {
    ours.busy = readBusyTimes();
    ours.chosen_at = uptime();
    std::this_thread::sleep_for(kShortestLook);
  }
  const BusyTimes before = std::exchange(ours.busy, readBusyTimes());
  const Nanos then = std::exchange(ours.chosen_at, uptime());
  std::map<int, double> busy;
  for (const auto& [cpu, time] : ours.busy) {
    if (before.contains(cpu))
      busy[cpu] = toSeconds(time - before.at(cpu)) / toSeconds(ours.chosen_at - then);
  }
  CpuSet owned;
  const NodeState node = dir.loadNode().value_or(NodeState{});
  for (const Grant& grant : node.grants) owned |= grant.own;
  ours.chosen = chooseCpus(ours.visible() - isolatedCpus(), ours.size(), ours.chosen, owned, busy,
                           std::stoull(randomHex(12), nullptr, 16));
  replaceFile(dir.nodeCpusFile(), dump(ours), {0644});
}

}  // namespace runslot
