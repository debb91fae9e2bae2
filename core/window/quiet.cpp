#include "core/window/quiet.h"

#include <sys/resource.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/base/log.h"
#include "core/kernel/host.h"
#include "core/store/spool.h"

namespace runslot {
namespace {

Nanos ownCpuTime() {
  Nanos total{};
  for (const int who : {RUSAGE_SELF, RUSAGE_CHILDREN}) {
    rusage usage{};
    ::getrusage(who, &usage);
    for (const timeval& part : {usage.ru_utime, usage.ru_stime})
      total += 1s * part.tv_sec + 1us * part.tv_usec;
  }
  return total;
}

struct Members {
  std::map<std::string, Nanos> cpu;  // by run
  std::set<pid_t> pids;
};

Members membersOf(const StateDir& dir, const Window& window) {
  Members members;
  for (const Run& run : dir.loadRuns()) {
    if (run.window != window.id) continue;
    if (const auto total = readCpuTotal(run.envelope.cgroup)) members.cpu[run.key] = *total;
    for (const pid_t pid : run.envelope.cgroup.pids()) members.pids.insert(pid);
  }
  attempt("read the usage of a window's jobs", [&] {
    openHistory(dir, window.ledger)
        .forEach({.since = rfc3339(window.queued.since_epoch)}, [&](const Record& record) {
          if (record.window != window.id) return;
          members.cpu[record.run] =
              fromSeconds(record.cpu.seconds.value_or(0) + record.cpu.setup_seconds.value_or(0));
        });
  });
  return members;
}

using ProcessTable = std::map<pid_t, ProcessStat>;

ProcessTable byPid(const std::vector<ProcessStat>& processes) {
  ProcessTable table;
  for (const ProcessStat& each : processes) table.emplace(each.pid, each);
  return table;
}

// The CPU time that the surviving processes had used before. The kernel adds an ended process's
// whole time to its parent's, so here too its earlier time goes to its nearest living ancestor.
ProcessTable baselineOf(const ProcessTable& before, const ProcessTable& after) {
  ProcessTable survivors = before;
  std::erase_if(survivors, [&](const auto& entry) {
    const auto later = after.find(entry.first);
    return later == after.end() || later->second.start_ticks != entry.second.start_ticks;
  });
  for (const auto& [pid, ended] : before) {
    if (survivors.contains(pid)) continue;
    pid_t heir = ended.parent;
    // /proc is not read in an instant, so a reused pid could close a circle.
    for (std::size_t step = 0;
         step < before.size() && before.contains(heir) && !survivors.contains(heir); ++step)
      heir = before.at(heir).parent;
    if (survivors.contains(heir)) survivors[heir].children_cpu += ended.cpu + ended.children_cpu;
  }
  return survivors;
}

// The five busiest strangers. A process that has ended counts for its parent.
Json strangersAmong(const ProcessTable& before, const ProcessTable& after,
                    const std::set<pid_t>& members) {
  ProcessTable earlier = baselineOf(before, after);
  std::multimap<Nanos, Json, std::greater<>> busiest;
  for (const auto& [pid, each] : after) {
    // A parent that ignores SIGCHLD gets nothing of its children's time.
    const Nanos used = each.cpu - earlier[pid].cpu +
                       std::max(each.children_cpu - earlier[pid].children_cpu, Nanos{});
    if (used < 20ms || each.pid == ::getpid() || members.contains(each.pid)) continue;
    busiest.emplace(
        used, Json{{"pid", each.pid}, {"command", each.command}, {"cpu_seconds", toSeconds(used)}});
  }
  Json strangers = Json::array();
  for (const auto& each : busiest) {
    if (strangers.size() < 5) strangers.push_back(each.second);
  }
  return strangers;
}

}  // namespace

QuietMeter::QuietMeter(StateDir dir, Window window)
    : dir_(std::move(dir)),
      window_(std::move(window)),
      processes_(allProcesses()),
      own_(ownCpuTime()),
      busy_(nodeBusyTime()),
      began_(uptime()) {}

Json QuietMeter::findings() const {
  Nanos outside = nodeBusyTime() - busy_ - (ownCpuTime() - own_);
  // The node's total is sampled at ticks, and the kernel has work of its own.
  const Nanos tolerance = 100ms + (uptime() - began_) * onlineCpus().size() / 100;
  const Members members = membersOf(dir_, window_);
  for (const auto& member : members.cpu) outside -= member.second;
  outside = std::max(outside, Nanos{});
  return {{"outside_cpu_seconds", toSeconds(outside)},
          {"quiet", outside <= tolerance},
          {"strangers", strangersAmong(byPid(processes_), byPid(allProcesses()), members.pids)}};
}

}  // namespace runslot
