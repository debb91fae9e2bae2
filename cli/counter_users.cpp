#include "cli/counter_users.h"

#include "core/base/files.h"
#include "core/condor/startd_config.h"
#include "core/run/events.h"

namespace runslot {

std::string CounterUser::toString() const {
  return fmt::format("{} (pid {}, {}{})", process.command, process.pid,
                     counted(process.events, "event"), advice ? fmt::format("; {}", *advice) : "");
}

std::vector<CounterUser> counterUsers(const StateDir& dir) {
  const std::vector<Run> runs = ::geteuid() == 0 ? dir.loadRuns() : std::vector<Run>{};
  std::vector<CounterUser> users;
  for (PerfUser& process : perfUsers()) {
    // The software clock of an adopted cgroup takes none of the PMU's counters.
    const auto only_times = [&](const Run& run) {
      return run.supervisor.pid == process.pid && !countsEvents(run);
    };
    if (std::any_of(runs.begin(), runs.end(), only_times)) continue;
    const CgroupOwner where =
        ownerOfCgroup(readIfPresent(fmt::format("/proc/{}/cgroup", process.pid)).value_or(""));
    CounterUser user{.process = std::move(process), .container = where.container};
    for (const Run& run : runs) {
      const bool is_supervisor = run.supervisor.pid == user.process.pid;
      if (!is_supervisor && where.run != run.key) continue;
      user.container = run.id;
      user.yields_to_window = run.enforced();
      if (is_supervisor)
        user.advice = "runslot counts this job; to stop that, set perf.count to []";
    }
    if (user.process.command == "condor_procd") {
      user.advice = fmt::format("HTCondor counts its jobs' instructions; {}", kProcdRemedy);
    }
    users.push_back(std::move(user));
  }
  return users;
}

}  // namespace runslot
