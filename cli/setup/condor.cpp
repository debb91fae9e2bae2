#include "cli/setup/plan.h"
#include "core/base/subprocess.h"
#include "core/condor/startd_config.h"
#include "core/condor/version.h"
#include "core/policy/config.h"

namespace runslot {
namespace {

constexpr const char* kReconfigure = "Run `condor_reconfig` to apply it. Running jobs go on.";

SetupPlan planStartd(const SetupRequest& request, StartdSetup setup) {
  if (request.root == "/") {
    setup.slot_types = std::clamp(parseNumber<int>(condorSetting("MAX_SLOT_TYPES")).value_or(0),
                                  setup.slot_types, CpuSet::kLimit);
  }
  return {{{kCondorConfigFile, startdConfig(setup)}}, kReconfigure};
}

void requirePlainJobsArePossible() {
  const std::string otherwise = "or run `runslot setup htcondor --containers-only`";
  if (const auto version = installedCondorVersion(); version && *version < kOldestForPlainJobs) {
    throw Error(fmt::format("HTCondor {} is too old for plain jobs to get a grant", *version),
                fmt::format("upgrade it to {} or later, {}", kOldestForPlainJobs, otherwise));
  }
  if (const auto obstacle = obstacleToPlainJobs())
    throw Error(obstacle->problem(), fmt::format("{}, {}", obstacle->remedy(), otherwise));
}

// Once our file is installed, it hides the site's own STARTER and PROCD, and so has to remember
// them.
StartdSetup withSitesValues(const SetupRequest& request, StartdSetup setup,
                            const StartdSetup& earlier) {
  const bool can_ask = request.root == "/" && findProgram("condor_config_val");
  if (can_ask) requirePlainJobsArePossible();
  const auto valueOf = [&](const char* name, const char* daemon, const std::string& remembered,
                           const char* usual) -> std::string {
    std::string value = can_ask ? condorSetting(name, daemon) : "";
    if (!value.empty() && !Path(value).filename().native().starts_with("runslot-")) return value;
    return remembered.empty() ? usual : remembered;
  };
  setup.starter = valueOf("STARTER", "STARTD", earlier.starter, "/usr/sbin/condor_starter");
  setup.procd = valueOf("PROCD", "MASTER", earlier.procd, "/usr/sbin/condor_procd");
  setup.base_cgroup = valueOf("BASE_CGROUP", "STARTER", earlier.base_cgroup, "htcondor");
  return setup;
}

}  // namespace

SetupPlan planCondor(const SetupRequest& request) {
  if (request.undo) return {{{kCondorConfigFile, std::nullopt}}, kReconfigure};
  const auto earlier = setupIn(request.read(kCondorConfigFile).value_or(""));
  StartdSetup setup{
      .runslot = sibling("runslot"),
      .config = request.config_file == kDefaultConfigFile ? Path() : request.config_file,
      .own_runtime = request.htcondor_only || dockerUsesUsOnRequestOnly(request),
      .all_jobs = request.all_jobs.value_or(!earlier || earlier->all_jobs)};
  if (!setup.all_jobs) return planStartd(request, setup);
  SetupPlan plan =
      planStartd(request, withSitesValues(request, setup, earlier.value_or(StartdSetup{})));
  if (!earlier || !earlier->all_jobs)
    plan.advice.emplace_back(
        "Restart HTCondor when the node is next empty. Until then, condor_procd keeps a perf "
        "counter open.");
  return plan;
}

SetupPlan upgradeCondor(const SetupRequest& request) {
  const auto setup = setupIn(request.read(kCondorConfigFile).value_or(""));
  return setup && setup->runslot == sibling("runslot") ? planStartd(request, *setup) : SetupPlan{};
}

}  // namespace runslot
