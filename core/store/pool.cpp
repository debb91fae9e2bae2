#include "core/store/pool.h"

#include "core/base/files.h"
#include "core/base/random.h"
#include "core/kernel/delegation.h"
#include "core/policy/pool_size.h"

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

RUNSLOT_JSON_DEFINE(Pool, host, boot, home, bound, most_cpus, chosen, busy, chosen_at);

CpuSet Pool::visible() const {
  CpuSet cpus = onlineCpus();
  for (const CpuSet& outer : {(home ? *home : topCgroup()).allowedCpus(), bound}) {
    if (outer.intersects(cpus)) cpus &= outer;
  }
  return cpus;
}

int Pool::size() const {
  const double quota = quotaAround(home ? *home : topCgroup()).value_or(CpuSet::kLimit);
  const int whole = static_cast<int>(std::clamp<double>(quota + 0.01, 1, CpuSet::kLimit));
  return most_cpus > 0 ? std::min(whole, most_cpus) : whole;
}

CpuSet Pool::cpus() const {
  CpuSet all = visible();
  const int most = size();
  return most >= all.size() ? all : choosePool(all - isolatedCpus(), most, chosen, {}, {}, 0);
}

Pool loadPool(const StateDir& dir) { return readStored<Pool>(dir.poolFile()).value_or(Pool{}); }

Pool callersPool(int most_cpus) {
  Pool pool{hostName(), bootId(), homeOf(viewCgroups()), {}, most_cpus};
  if (const CpuSet own = affinityOf(::getpid()); !(pool.visible() - isolatedCpus()).within(own))
    pool.bound = own;
  return pool;
}

void claimPool(const StateDir& dir, const Pool& callers) {
  const auto isTheCallers = [&](const Pool& pool) {
    return pool.boot == callers.boot && pool.home && pool.home->folders == callers.home->folders &&
           pool.bound == callers.bound && pool.most_cpus == callers.most_cpus;
  };
  if (isTheCallers(loadPool(dir))) return;
  dir.prepare();
  const Lock turn = dir.lockName("pool", kLongLockWait);
  const Pool pool = loadPool(dir);
  if (isTheCallers(pool)) return;
  if (pool.home && pool.boot == callers.boot && pool.home->exists()) {
    const Path folder = dir.root().parent_path();
    if (pool.visible() != callers.visible()) {
      throw Error(fmt::format("{} is the pool of CPUs {}, and this process has CPUs {}", folder,
                              pool.visible(), callers.visible()),
                  "give each set of CPUs a folder of its own");
    }
    if (pool.home->folders != callers.home->folders && hasJobs(dir)) {
      throw Error(fmt::format("{} has jobs that were started from another cgroup", folder),
                  "give each pilot or unit a folder of its own");
    }
  }
  replaceFile(dir.poolFile(), dump(callers), {0644});
}

void requireThisHost(const StateDir& dir) {
  if (const Pool pool = loadPool(dir); pool.home && pool.host != hostName()) {
    const Path folder = dir.root().parent_path();
    throw Error(fmt::format("{} is a pool on the host {}", folder, inQuotes(pool.host)),
                fmt::format("give each host a folder of its own; `runslot history --ledger "
                            "{}/usage.db` reads this one's",
                            folder));
  }
}

void choosePoolAgain(const StateDir& dir) {
  if (const Pool pool = loadPool(dir); pool.size() >= pool.visible().size()) return;
  const Lock turn = dir.lockName("pool", kLongLockWait);
  Pool pool = loadPool(dir);
  const Nanos age = uptime() - pool.chosen_at;
  if (age >= 0s && age < kShortestLook) return;
  if (pool.busy.empty() || age < 0s || age > kLongestLook) {
    pool.busy = readBusyTimes();
    pool.chosen_at = uptime();
    std::this_thread::sleep_for(kShortestLook);
  }
  const BusyTimes before = std::exchange(pool.busy, readBusyTimes());
  const Nanos then = std::exchange(pool.chosen_at, uptime());
  std::map<int, double> busy;
  for (const auto& [cpu, time] : pool.busy) {
    if (before.contains(cpu))
      busy[cpu] = toSeconds(time - before.at(cpu)) / toSeconds(pool.chosen_at - then);
  }
  CpuSet owned;
  const NodeState node = dir.loadNode().value_or(NodeState{});
  for (const Grant& grant : node.grants) owned |= grant.own;
  pool.chosen = choosePool(pool.visible() - isolatedCpus(), pool.size(), pool.chosen, owned, busy,
                           std::stoull(randomHex(12), nullptr, 16));
  replaceFile(dir.poolFile(), dump(pool), {0644});
}

}  // namespace runslot
