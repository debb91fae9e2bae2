#include "cli/holders.h"

#include "core/base/files.h"

namespace runslot {

std::string KnownHolder::toString() const {
  return cat(process.command, " (pid ", process.pid, ", ", counted(process.events, "event"),
             advice ? cat("; ", *advice) : "", ')');
}

std::vector<KnownHolder> knownHolders(const StateDir& dir) {
  const std::vector<Run> runs = ::geteuid() == 0 ? dir.loadRuns() : std::vector<Run>{};
  std::vector<KnownHolder> holders;
  for (PerfHolder& process : perfHolders()) {
    const Whereabouts where =
        whereaboutsIn(readIfPresent(cat("/proc/", process.pid, "/cgroup")).value_or(""));
    KnownHolder holder{.process = std::move(process), .container = where.container};
    for (const Run& run : runs) {
      const bool is_monitor = run.monitor.pid == holder.process.pid;
      if (!is_monitor && where.run != run.key) continue;
      holder.container = run.id;
      holder.yields_to_window = run.enforced();
      if (is_monitor) holder.advice = "runslot counts this job; empty perf.count to stop that";
    }
    if (holder.process.command == "condor_procd") {
      holder.advice =
          "HTCondor counts its jobs' instructions; set USE_PROCD = false and restart it";
    }
    holders.push_back(std::move(holder));
  }
  return holders;
}

}  // namespace runslot
