#include "core/condor/node_ad.h"

#include "core/base/log.h"
#include "core/base/subprocess.h"
#include "core/condor/ads.h"
#include "core/condor/handover.h"
#include "core/kernel/host.h"

namespace runslot {

std::string condorConfig(const Path& runslot, const Path& config, bool own_runtime) {
  return cat("# Written by `runslot setup htcondor`, which would overwrite any change.\n",
             "RUNSLOT_PROGRAM = ", runslot,
             "\nRUNSLOT_FLAGS =", config.empty() ? "" : cat(" --runslot-config=", config), R"(

# Publishes the node's attributes, and each job's usage as it ends.
STARTD_CRON_JOBLIST = $(STARTD_CRON_JOBLIST) RUNSLOT RUNSLOTMETRICS
STARTD_CRON_RUNSLOT_EXECUTABLE = $(RUNSLOT_PROGRAM)
STARTD_CRON_RUNSLOT_ARGS = condor cron $(RUNSLOT_FLAGS)
STARTD_CRON_RUNSLOT_MODE = WaitForExit
STARTD_CRON_RUNSLOT_PERIOD = 1

# Never runs. The startd passes on to a job only the metrics that some cron job lists.
STARTD_CRON_RUNSLOTMETRICS_EXECUTABLE = /bin/true
STARTD_CRON_RUNSLOTMETRICS_MODE = OnDemand
STARTD_CRON_RUNSLOTMETRICS_METRICS = PEAK:)",
             join(usageMetrics(), ", PEAK:"), R"(

# The gate, on top of the site's own START. When closed it is undefined, which matches no job:
# a START that turns false while a claim is being accepted crashes the startd of HTCondor 23.9.
RUNSLOT_GATE = MY.RunslotOpen =?= true && (MY.RunslotHealthy =?= true || \
  (TARGET.WantDocker =!= true && TARGET.WantDockerImage =!= true))
START = ($(START)) && (($(RUNSLOT_GATE)) || undefined)

# Sends a job back to the queue if the node has become faulty since it passed the gate.
# A site's own default hook stays.
RUNSLOT_HOOK_PREPARE_JOB = $(RUNSLOT_PROGRAM)
RUNSLOT_HOOK_PREPARE_JOB_ARGS = condor prepare $(RUNSLOT_FLAGS)
if ! defined STARTER_DEFAULT_JOB_HOOK_KEYWORD
  STARTER_DEFAULT_JOB_HOOK_KEYWORD = RUNSLOT
endif
)",
             own_runtime ? cat("\nDOCKER_EXTRA_ARGUMENTS = $(DOCKER_EXTRA_ARGUMENTS) ",
                               kOwnRuntimeFlag, '\n')
                         : "");
}

std::string machineAd(const Json& attributes) {
  return adLines(attributes) + "- node update:true\n";
}

bool isStartdAttribute(std::string_view name) {
  constexpr std::array own{
      "Activity", "Arch",      "Cpus",   "Disk",       "GPUs",      "HasDocker", "Machine",
      "Memory",   "MyAddress", "MyType", "Name",       "OpSys",     "Rank",      "Requirements",
      "SlotID",   "Start",     "State",  "TargetType", "TotalCpus", "TotalDisk", "TotalMemory"};
  return sameWord(name.substr(0, 7), "Runslot") ||
         std::any_of(own.begin(), own.end(),
                     [&](const char* each) { return sameWord(name, each); });
}

bool wantsDocker(std::string_view job_ad) {
  for (auto line : split(job_ad, '\n')) {
    const std::string_view name = trim(takeUntil(line, '='));
    if (sameWord(name, "DockerImage") || sameWord(name, "WantDockerImage")) return true;
  }
  return false;
}

std::string requeueAd(std::string_view why) {
  // Codes from 300 up leave the job idle.
  return adLines({{"HookStatusCode", 301}, {"HookStatusMessage", cat("runslot: ", why)}});
}

bool announceMachineAd() {
  // The first works on HTCondor 23, the second on 25.
  const bool reached = nudgeStartd(2s);
  if (const auto status = findProgram("condor_status")) {
    attempt("nudge the startd", [&] {
      std::ignore = capture({*status, "-direct", hostName(), "-af", "Name"}, 2s);
    });
  }
  return reached;
}

}  // namespace runslot
