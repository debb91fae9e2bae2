#include "core/condor/startd_config.h"

#include "core/base/files.h"
#include "core/base/log.h"
#include "core/base/subprocess.h"
#include "core/condor/ads.h"
#include "core/condor/version.h"

namespace runslot {
namespace {

constexpr std::string_view kWrittenBySetup = "# Written by `runslot setup htcondor`";
constexpr std::string_view kConfigFlag = "--runslot-config=";

constexpr std::string_view kCronJobs = R"(
# Publishes the node's attributes, and each job's usage as it ends. The startd never retries a
# program that it could not execute, so a shell tries runslot, and says so if that fails.
RUNSLOT_CRON = $(RUNSLOT_PROGRAM) --version >/dev/null 2>&1 && \
  exec $(RUNSLOT_PROGRAM) condor cron $(RUNSLOT_FLAGS); \
  $(RUNSLOT_PROGRAM)-hook machine-ad $(RUNSLOT_FLAGS) 2>/dev/null || { \
  echo RunslotOpen = true; echo RunslotHealthy = false; \
  echo RunslotReason = \""runslot cannot be executed\""; echo - node update:true; }; sleep 10
STARTD_CRON_JOBLIST = $(STARTD_CRON_JOBLIST) RUNSLOT RUNSLOTMETRICS
STARTD_CRON_RUNSLOT_EXECUTABLE = /bin/sh
STARTD_CRON_RUNSLOT_ARGS = "-c '$(RUNSLOT_CRON)'"
STARTD_CRON_RUNSLOT_MODE = WaitForExit
STARTD_CRON_RUNSLOT_PERIOD = 1

# Never runs. The startd passes on to a job only the metrics that some cron job lists.
STARTD_CRON_RUNSLOTMETRICS_EXECUTABLE = /bin/true
STARTD_CRON_RUNSLOTMETRICS_MODE = OnDemand
STARTD_CRON_RUNSLOTMETRICS_METRICS = PEAK:)";

constexpr std::string_view kFreshFigures = R"(
# A running job's figures reach the queue through these updates. A site's own values stay.
UPDATE_INTERVAL = ifThenElse(($(UPDATE_INTERVAL)) == 300, 120, $(UPDATE_INTERVAL))
STARTER_UPDATE_INTERVAL = $(STARTER_UPDATE_INTERVAL:60)

# Tells an accounting group from its user, whose name may have dots too.
STARTD_JOB_ATTRS = $(STARTD_JOB_ATTRS) AcctGroupUser
)";

constexpr std::string_view kPlainJobs = R"(
# Plain jobs. Each wrapper ends by executing the real program. The starter's gives the starter a
# BASE_CGROUP and a USER_JOB_WRAPPER of ours, and that in turn executes the site's own.
STARTER = $(RUNSLOT_PROGRAM)-starter
PROCD = $(RUNSLOT_PROGRAM)-procd
RUNSLOT_GATE_FOR_PLAIN_JOBS = MY.RunslotHealthyForPlainJobs =!= false

# Holds a job that asks for what the site does not allow, or that cannot be executed.
RUNSLOT_HOLD = ((MY.JobId == MY.RunslotHoldJobId && MY.JobStart <= MY.RunslotHoldTime) =?= true)
WANT_SUSPEND = !$(RUNSLOT_HOLD) && ($(WANT_SUSPEND:false))
PREEMPT = $(RUNSLOT_HOLD) || ($(PREEMPT:false))
MAXJOBRETIREMENTTIME = ifThenElse($(RUNSLOT_HOLD), -1, $(MAXJOBRETIREMENTTIME:0))
WANT_HOLD = $(RUNSLOT_HOLD) || ($(WANT_HOLD:false))
WANT_HOLD_REASON = ifThenElse($(RUNSLOT_HOLD), MY.RunslotHoldReason, $(WANT_HOLD_REASON:undefined))
WANT_HOLD_SUBCODE = ifThenElse($(RUNSLOT_HOLD), MY.RunslotHoldSubCode, $(WANT_HOLD_SUBCODE:undefined))
)";

constexpr std::string_view kGate = R"(
# The gate, on top of the site's own START. When closed it is undefined, which matches no job:
# a START that turns false while a claim is being accepted crashes the startd of HTCondor 23.9.
RUNSLOT_GATE = MY.RunslotOpen =?= true && \
  ifThenElse(TARGET.WantDocker =?= true || TARGET.WantDockerImage =?= true, \
    MY.RunslotHealthy =?= true, $(RUNSLOT_GATE_FOR_PLAIN_JOBS:true))
START = ($(START)) && (($(RUNSLOT_GATE)) || undefined)

# Each of these replaces START where the site has set it.
)";

constexpr std::string_view kOwnRuntime = R"(
# Docker jobs ask for runslot by name. If the site's arguments are in double quotes, ours go inside.
RUNSLOT_ARGUMENTS_ARE_QUOTED = "\$SUBSTR(DOCKER_EXTRA_ARGUMENTS,0,1) " == "\" "
if $INT(RUNSLOT_ARGUMENTS_ARE_QUOTED)
  DOCKER_EXTRA_ARGUMENTS = "$F(DOCKER_EXTRA_ARGUMENTS) --runtime=runslot"
else
  DOCKER_EXTRA_ARGUMENTS = $(DOCKER_EXTRA_ARGUMENTS) --runtime=runslot
endif
)";

std::string gated(const std::string& macro) {
  return fmt::format(
      "if defined {}\n"
      "  {} = ($({})) && (($(RUNSLOT_GATE)) || undefined)\nendif\n",
      macro, macro, macro);
}

// These paths pass through HTCondor's macros, its argument syntax and a shell.
const Path& plainPath(const Path& path) {
  const auto plain = [](unsigned char c) {
    return c >= 0x80 || std::isalnum(c) != 0 ||
           std::string_view("/._-+@:,=").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (std::all_of(path.native().begin(), path.native().end(), plain)) return path;
  throw Error(fmt::format("HTCondor cannot be given the path {}", inQuotes(path.native())),
              "use one without spaces, quotes or other special characters");
}

}  // namespace

std::string startdConfig(const StartdSetup& setup) {
  std::string text = fmt::format(
      "{}, which would overwrite any change.\n"
      "RUNSLOT_PROGRAM = {}\n"
      "RUNSLOT_FLAGS ={}\n{}{}\n{}{}",
      kWrittenBySetup, plainPath(setup.runslot),
      setup.config.empty() ? "" : fmt::format(" {}{}", kConfigFlag, plainPath(setup.config)),
      kCronJobs, fmt::join(usageMetrics(), ", PEAK:"), kGate, gated("STARTD.START"));
  for (int type = 0; type <= setup.slot_types; ++type)
    text += gated(fmt::format("SLOT_TYPE_{}_START", type));
  text += kFreshFigures;
  if (setup.all_jobs) {
    text += fmt::format(
        "\n# What the site had when this file was first written.\n"
        "RUNSLOT_REAL_STARTER = {}\nRUNSLOT_REAL_PROCD = {}\nRUNSLOT_REAL_BASE_CGROUP = {}\n{}",
        plainPath(setup.starter), plainPath(setup.procd), plainPath(setup.base_cgroup), kPlainJobs);
  }
  return setup.own_runtime ? fmt::format("{}{}", text, kOwnRuntime) : text;
}

std::optional<StartdSetup> setupIn(std::string_view text) {
  if (!text.starts_with(kWrittenBySetup)) return std::nullopt;
  StartdSetup setup{.own_runtime = text.find(kOwnRuntimeFlag) != std::string_view::npos};
  for (auto line : split(text, '\n')) {
    const auto name = trim(takeUntil(line, '='));
    line = trim(line);
    if (name == "RUNSLOT_PROGRAM") setup.runslot = line;
    if (name == "STARTER") setup.all_jobs = true;
    if (name == "RUNSLOT_REAL_STARTER") setup.starter = line;
    if (name == "RUNSLOT_REAL_PROCD") setup.procd = line;
    if (name == "RUNSLOT_REAL_BASE_CGROUP") setup.base_cgroup = line;
    if (name == "RUNSLOT_FLAGS" && line.starts_with(kConfigFlag))
      setup.config = line.substr(kConfigFlag.size());
  }
  return setup;
}

std::optional<StartdSetup> installedSetup() {
  std::optional<StartdSetup> setup;
  attempt("read HTCondor's set-up",
          [&] { setup = setupIn(readIfPresent(kCondorConfigFile).value_or("")); });
  return setup;
}

bool takesPlainJobs() { return installedSetup().value_or(StartdSetup{}).all_jobs; }

std::optional<std::string> condorTool(Strings argv) {
  const auto tool = findProgram(argv.at(0));
  if (!tool) return std::nullopt;
  argv[0] = *tool;
  const Captured result = capture(argv, 20s, "", inherited({"CONDOR_CONFIG"}));
  return result.code == 0 ? std::optional<std::string>(trim(result.out)) : std::nullopt;
}

std::string condorSetting(const std::string& name, const std::string& daemon) {
  return condorTool({"condor_config_val", "-subsystem", daemon, name}).value_or("");
}

std::optional<Error> obstacleToPlainJobs() {
  if (!condorTool({"condor_config_val", "STARTER"}))
    return Error("HTCondor cannot read its own config",
                 "see what `condor_config_val STARTER` says");
  if (condorSetting("BASE_CGROUP", "STARTER").empty())
    return Error("HTCondor's cgroups are turned off, since BASE_CGROUP is empty",
                 "set BASE_CGROUP = htcondor");
  if (!condorSetting("NAMED_CHROOT", "STARTER").empty())
    return Error("a job in a NAMED_CHROOT could not reach runslot", "remove NAMED_CHROOT");
  std::string keyword = condorSetting("STARTER_JOB_HOOK_KEYWORD", "STARTER");
  if (keyword.empty()) keyword = condorSetting("STARTER_DEFAULT_JOB_HOOK_KEYWORD", "STARTER");
  if (keyword.empty() ||
      !prepareHookCostsCgroup(installedCondorVersion().value_or(CondorVersion{})))
    return std::nullopt;
  for (const char* hook : {"HOOK_PREPARE_JOB", "HOOK_PREPARE_JOB_BEFORE_TRANSFER"}) {
    const std::string name = fmt::format("{}_{}", keyword, hook);
    // A hook that an earlier `setup` installed goes away when we rewrite our config file.
    if (keyword == "RUNSLOT" || condorSetting(name, "STARTER").empty()) continue;
    return Error(fmt::format("{} makes this HTCondor run every plain job without a cgroup", name),
                 "remove the hook, or upgrade HTCondor to 24.8.1 or later");
  }
  return std::nullopt;
}

}  // namespace runslot
