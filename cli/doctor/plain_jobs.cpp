#include "cli/doctor/findings.h"
#include "core/base/files.h"
#include "core/base/subprocess.h"
#include "core/condor/startd_config.h"
#include "core/kernel/systemd.h"
#include "core/kinds/plain/job_socket.h"
#include "core/kinds/plain/plain_policy.h"
#include "core/repair/health.h"

namespace runslot {
namespace {

void checkWrappers(Findings& findings) {
  for (const auto& [setting, daemon, ours] : {std::tuple{"STARTER", "STARTD", "runslot-starter"},
                                              std::tuple{"PROCD", "MASTER", "runslot-procd"}}) {
    if (Path(condorSetting(setting, daemon)).filename() == ours) continue;
    findings.fail(
        fmt::format("a file that is read after {} replaces {}", kCondorConfigFile, setting),
        "set it in an earlier file, and run `runslot setup htcondor` again");
  }
}

void checkDaemons(Findings& findings, const Config& config) {
  int unwrapped = 0;
  for (const ProcessStat& each : allProcesses()) {
    if (each.command == "condor_procd" && enforcesAny(config) && !isFiltered(each.pid)) {
      findings.warn("condor_procd can still open perf events, which spoil the jobs' own counters",
                    "restart HTCondor when the node is empty");
    }
    if (each.command == "condor_starter" && planStarter(config).takes_part &&
        !present(fmt::format("{}/{}", kStarterSockets, each.pid)))
      ++unwrapped;
  }
  if (unwrapped == 0) return;
  findings.warn(
      fmt::format("{} began without runslot, and may run on any CPU",
                  counted(unwrapped, "HTCondor job")),
      "run `condor_reconfig` if you have not yet; only jobs that start afterwards get a grant");
}

// An enforced job lies beside HTCondor's unit, and not inside it.
void checkUnitLimits(Findings& findings) {
  const auto systemctl = findProgram("systemctl");
  if (!systemdRuns() || !systemctl) return;
  const std::string shown =
      capture({*systemctl, "show", "condor.service", "--property",
               "MemoryMax,MemoryHigh,MemorySwapMax,MemoryLimit,CPUQuotaPerSecUSec,AllowedCPUs"},
              20s)
          .out;
  for (const auto line : split(shown, '\n')) {
    if (line.empty() || line.ends_with('=') || line.ends_with("=infinity")) continue;
    findings.warn(fmt::format("{} of condor.service does not bind its jobs", line),
                  "put the unit in a slice with Slice=, and set the limit on the slice");
  }
}

}  // namespace

void checkPlainJobs(Findings& findings, const Config& config) {
  if (!takesPlainJobs() || !findProgram("condor_config_val")) return;
  findings.check("plain jobs", [&] {
    const std::size_t before = findings.all().size();
    if (const auto obstacle = obstacleToPlainJobs()) throw Error(*obstacle);
    checkWrappers(findings);
    checkDaemons(findings, config);
    if (planStarter(config).enforces) checkUnitLimits(findings);
    if (findings.all().size() == before) findings.pass("HTCondor starts them through runslot");
  });
}

}  // namespace runslot
