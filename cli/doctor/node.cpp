#include <sys/prctl.h>
#include <sys/utsname.h>

#include <map>
#include <set>

#include "cli/doctor/findings.h"
#include "core/base/files.h"
#include "core/condor/startd_config.h"
#include "core/kernel/counters.h"
#include "core/kernel/perf_users.h"
#include "core/kinds/container/notes.h"
#include "core/ledger/repair.h"
#include "core/store/scores.h"
#include "core/store/spool.h"

namespace runslot {
namespace {

void requireUsable(const Path& path, std::string_view what) {
  requireTrusted(path, what);
  requireSpace(path, 1U << 20);
}

void checkPerf(Findings& findings, const Policy& policy) {
  const Pmu pmu = describePmu();
  const bool self =
      policy.perf_default == PerfMode::self ||
      std::count(policy.perf_allow.begin(), policy.perf_allow.end(), PerfMode::self) > 0;
  const auto uncountable =
      std::find_if(policy.perf_count.begin(), policy.perf_count.end(),
                   [](const std::string& event) { return probeEvent(event) != 0; });
  if (self && pmu.paranoid > 2 && isRealRoot() && !unprivilegedMayCount()) {
    findings.fail(fmt::format("perf mode self cannot work while kernel.perf_event_paranoid is {}",
                              *pmu.paranoid),
                  "set it to 2");
  } else if (uncountable != policy.perf_count.end()) {
    findings.warn(fmt::format("{} cannot be counted: {}", *uncountable,
                              pmu.missing.value_or("this processor lacks it")),
                  "take it out of perf.count");
  } else {
    findings.pass(pmu.missing ? fmt::format("no hardware events: {}", *pmu.missing)
                              : fmt::format("PMU {}", fmt::join(pmu.units, ", ")));
  }
  for (const PerfUser& holder : perfUsers()) {
    if (holder.command != "condor_procd") continue;
    findings.warn(fmt::format("HTCondor's procd (pid {}) holds {}", holder.pid,
                              counted(holder.events, "perf event")),
                  kProcdRemedy);
  }
}

}  // namespace

void checkKernel(Findings& findings, const Config& config) {
  findings.check("kernel", [&] {
    utsname names{};
    ::uname(&names);
    if (::prctl(PR_GET_SECCOMP) < 0)
      throw Error("the kernel has no seccomp", "boot one with CONFIG_SECCOMP_FILTER");
    try {
      std::ignore = Process::self().watch();
    } catch (const SystemError&) {
      throw Error(fmt::format("Linux {} has no pidfd_open", &names.release[0]),
                  "boot Linux 5.3 or later");
    }
    findings.pass(fmt::format("Linux {}", &names.release[0]));
  });
  findings.check("cgroups", [&] {
    const CgroupView view = viewCgroups();
    requireControllers(view);
    findings.pass(view.root.v2 ? "v2, with cpu and cpuset" : "v1, with cpu and cpuset");
    const std::string unified = view.root.read(kUnified, "cgroup.controllers").value_or("");
    for (const std::string& name :
         view.root.v2 ? Strings{"memory"} : Strings{"cpuacct", "memory", "freezer"}) {
      if (view.root.v2 ? unified.find(name) != std::string::npos : view.root.folders.contains(name))
        continue;
      findings.warn(
          fmt::format("no {} controller, so {}", name,
                      name == "freezer" ? "windows cannot freeze" : "records lack its figures"),
          "enable it on the kernel's command line");
    }
  });
  findings.check("perf", [&] { checkPerf(findings, config.policy); });
}

void checkStores(Findings& findings, const Config& config) {
  const StateDir dir(config.state_dir);
  findings.check("state", [&] {
    requireUsable(dir.root(), "state_dir");
    findings.pass(fmt::format(
        "{}, {}", dir.root(),
        counted(static_cast<double>(dir.loadNode().value_or(NodeState{}).grants.size()), "job")));
    for (const std::string& name : missingCgroups(config.window.foreign_cgroups)) {
      findings.warn(
          fmt::format("window.foreign_cgroups names {}, which does not exist", inQuotes(name)),
          "correct the name, or ignore this if the first job will create that cgroup");
    }
    const Strings missing =
        missingScores(config.required_scores, loadScores(config.ledger.scores()));
    if (!missing.empty()) {
      findings.warn(fmt::format("jobs wait for the scores {}", fmt::join(missing, ", ")),
                    "run the benchmark under `runslot exclusive --publish`");
    }
  });
  findings.check("ledger", [&] {
    const Path& file = config.ledger.file;
    requireUsable(file, "the ledger");
    repairLedger(dir, config.ledger);
    openHistory(dir, config.ledger).forEach({.limit = 1}, [](const Record&) {});
    findings.pass(
        fmt::format("{}{}", file, present(file) ? "" : ", to be made with the first record"));
    if (const auto waiting = listFolder(dir.spool()).size();
        waiting > 0 && !waitUntil(1s, [&] { return listFolder(dir.spool()).empty(); })) {
      findings.warn(fmt::format("{} cannot be written, and would not outlast a reboot",
                                counted(static_cast<double>(waiting), "record")),
                    "see the system log, and close any program that has locked the ledger");
    }
    for (const std::string& name : ledgersSetAside(file)) {
      findings.warn(fmt::format("a corrupt ledger was set aside as {}", name),
                    "check the disk; if the new ledger lacks anything, try sqlite3's .recover on "
                    "the old file; then remove the old file");
    }
  });
}

void checkStrays(Findings& findings) {
  findings.check("coverage", [&] {
    std::set<std::string> known;
    for (const Note& note : allNotes()) known.insert(note.id);
    std::set<std::string> containers;
    std::set<std::string> jobs;
    std::map<pid_t, std::string> commands;
    const std::vector<ProcessStat> processes = allProcesses();
    for (const ProcessStat& each : processes) commands[each.pid] = each.command;
    const auto own = ownerOfCgroup(readFile("/proc/self/cgroup")).container;
    for (const ProcessStat& each : processes) {
      const CgroupOwner where =
          ownerOfCgroup(readIfPresent(fmt::format("/proc/{}/cgroup", each.pid)).value_or(""));
      if (where.container && where.container != own && !where.run &&
          !known.contains(*where.container))
        containers.insert(displayName(*where.container));
      if (commands[each.parent] == "condor_starter" && !each.command.starts_with("docker") &&
          each.command != "runslot") {
        jobs.insert(fmt::format("{} (pid {})", each.command, each.pid));
      }
    }
    const auto some = [](const std::set<std::string>& names) {
      return someOf({names.begin(), names.end()});
    };
    if (!containers.empty()) {
      findings.warn(fmt::format("containers run outside runslot, on any CPU: {}", some(containers)),
                    "create them again after `runslot setup docker`, `podman` or `containerd`");
    }
    if (takesPlainJobs()) jobs.clear();  // checkPlainJobs() can tell them from HTCondor's helpers
    if (!jobs.empty()) {
      findings.warn(
          fmt::format("HTCondor jobs that are not OCI containers get no pinning or record: {}",
                      some(jobs)),
          "run `runslot setup htcondor --all-jobs`, then `condor_reconfig`");
    }
    if (containers.empty() && jobs.empty())
      findings.pass("no container or job runs outside runslot");
  });
}

}  // namespace runslot
