#include <regex>

#include "cli/doctor/findings.h"
#include "core/base/files.h"
#include "core/base/subprocess.h"
#include "core/condor/startd_config.h"
#include "core/condor/version.h"
#include "core/kernel/host.h"
#include "core/store/node_cpus.h"

namespace runslot {
namespace {

bool mentions(std::string_view text, std::string_view word) {
  return text.find(word) != std::string_view::npos;
}

void checkCondorPolicy(Findings& findings, const Config& config) {
  const Policy& policy = config.policyFor({65534, 65534, "htcondor", Kind::container, 1});
  if (policy.mode != Mode::enforce) return;
  if (policy.shares_per_cpu != 100) {
    findings.fail(fmt::format("HTCondor sends 100 shares for each CPU, but shares_per_cpu is {}",
                              policy.shares_per_cpu),
                  R"(set "shares_per_cpu": 100)");
  }
  if (policy.placement == Placement::shared) return;
  if (sameWord(condorSetting("ASSIGN_CPU_AFFINITY"), "true")) {
    findings.warn(
        "ASSIGN_CPU_AFFINITY picks CPUs without regard to cores or NUMA, and overrides our pinning",
        "set ASSIGN_CPU_AFFINITY = false");
  }
  const int grantable =
      (loadNodeCpus(StateDir(config.state_dir)).cpus() - isolatedCpus() - config.reserved_cpus)
          .size();
  int slots = parseNumber<int>(condorSetting("NUM_CPUS")).value_or(0);
  if (slots == 0) slots = parseNumber<int>(condorSetting("DETECTED_CPUS")).value_or(0);
  // If no CPU is grantable, the config has its own finding. Elastic jobs share an overcommitted
  // node well.
  if (slots > grantable && grantable > 0 && policy.placement == Placement::pinned) {
    findings.warn(
        fmt::format("HTCondor offers {} CPUs, but only {} can be granted", slots, grantable),
        fmt::format(R"(set NUM_CPUS = {}, or "placement": "elastic" if that is meant)", grantable));
  }
  if (policy.when_full == WhenFull::refuse)
    findings.warn("HTCondor puts a job on hold when a full node refuses it",
                  R"(set "when_full": "share")");
}

void checkPrepareHooks(Findings& findings) {
  const auto version = installedCondorVersion();
  if (!version || !prepareHookCostsCgroup(*version) ||
      condorSetting("BASE_CGROUP", "STARTER").empty())
    return;
  std::string for_all = condorSetting("STARTER_JOB_HOOK_KEYWORD", "STARTER");
  if (for_all.empty()) for_all = condorSetting("STARTER_DEFAULT_JOB_HOOK_KEYWORD", "STARTER");
  const std::string dumped =
      condorTool({"condor_config_val", "-dump", "_HOOK_PREPARE_JOB"}).value_or("");
  const std::regex hook(R"((?:\w+\.)?((\w+)_HOOK_PREPARE_JOB(?:_BEFORE_TRANSFER)?) = \S.*)",
                        std::regex::icase);
  for (const auto line : split(dumped, '\n')) {
    std::match_results<std::string_view::const_iterator> match;
    if (!std::regex_match(line.begin(), line.end(), match, hook)) continue;
    const std::string loss = " without a cgroup, and so without a memory limit";
    const std::string remedy = "remove the hook, or upgrade HTCondor to 24.8.1 or later";
    if (sameWord(match.str(2), for_all)) {
      findings.fail(fmt::format("{} makes this HTCondor run every plain job{}", match.str(1), loss),
                    remedy);
    } else {
      findings.warn(
          fmt::format("{} makes this HTCondor run a plain job that names it{}", match.str(1), loss),
          remedy);
    }
  }
}

// In the quoted form, a double quote inside is written twice.
void checkDockerArguments(Findings& findings) {
  const std::string arguments = condorSetting("DOCKER_EXTRA_ARGUMENTS", "STARTER");
  if (!arguments.starts_with('"') || std::regex_match(arguments, std::regex(R"("([^"]|"")*")")))
    return;
  findings.fail(
      fmt::format("HTCondor cannot parse DOCKER_EXTRA_ARGUMENTS, so every Docker job fails: {}",
                  arguments),
      "put the double quotes around the whole value of DOCKER_EXTRA_ARGUMENTS itself");
}

// What the startd runs with can differ from its files, and the cron job may have died.
void checkMachineAd(Findings& findings) {
  const std::string address_file = readIfPresent(condorSetting("STARTD_ADDRESS_FILE")).value_or("");
  const std::string address = address_file.substr(0, address_file.find('\n'));
  const auto answer =
      address.empty() ? std::nullopt : condorTool({"condor_status", "-direct", address, "-json"});
  const Json slots = Json::parse(answer.value_or(""), nullptr, false);
  if (!slots.is_array() || slots.empty())
    return findings.warn("the startd does not answer, so its machine ad was not checked",
                         "start HTCondor");
  Strings gated;
  Strings ungated;
  for (const Json& slot : slots) {
    // A slot that is changing hands shows no START, and a drain brings its own.
    const Json& start = lookup(slot, "Start");
    if (start.is_null() || lookup(slot, "Draining") == true) continue;
    (mentions(dump(start), "RunslotOpen") ? gated : ungated).push_back(slot.value("Name", ""));
  }
  const Json& slot = slots.front();
  if (!ungated.empty()) {
    findings.fail(
        fmt::format("the running startd has no gate in the START of {}", fmt::join(ungated, ", ")),
        "run `runslot setup htcondor` and `condor_reconfig`; if that does not help, find "
        "the later file that sets it with `condor_config_val -v -dump START`");
  } else if (!lookup(slot, "RunslotOpen").is_boolean()) {
    findings.fail(
        "the machine ad has no RunslotOpen, so no job can start",
        "see the StartLog for why the cron job RUNSLOT does not run, and restart the startd");
  } else if (const bool plain =
                 takesPlainJobs() && lookup(slot, "RunslotHealthyForPlainJobs") == false;
             plain || lookup(slot, "RunslotHealthy") != true) {
    findings.fail(
        fmt::format("the machine ad keeps {} jobs away: {}", plain ? "plain" : "Docker",
                    slot.value("RunslotReason", "")),
        "fix that cause, and check that HTCondor's own user can run runslot and read its config");
  } else if (gated.empty()) {
    findings.warn("the startd is draining or between claims, so its START was not checked",
                  "run `runslot doctor` again when the startd takes jobs");
  } else {
    findings.pass(fmt::format("the running startd has the gate on {}",
                              counted(static_cast<double>(gated.size()), "slot")));
  }
}

}  // namespace

void checkCondor(Findings& findings, const Config& config) {
  if (!findProgram("condor_config_val")) return;
  findings.check("htcondor", [&] {
    if (!present(kCondorConfigFile)) {
      findings.warn(
          "HTCondor is not connected, so its jobs' ads lack runslot's usage, and its START lacks "
          "the gate",
          "run `runslot setup htcondor`, then `condor_reconfig`");
    } else if (!mentions(condorSetting("START"), "RunslotOpen") ||
               !mentions(condorSetting("STARTD_CRON_JOBLIST"), "RUNSLOT")) {
      findings.fail(
          fmt::format("a file that is read after {} replaces START or STARTD_CRON_JOBLIST",
                      kCondorConfigFile),
          "find it with `condor_config_val -v`, and make it extend the earlier value");
    } else {
      findings.pass("the gate and the usage handover are configured");
      checkMachineAd(findings);
    }
    checkPrepareHooks(findings);
    checkDockerArguments(findings);
    checkCondorPolicy(findings, config);
  });
}

}  // namespace runslot
