#include "cli/doctor/findings.h"
#include "core/base/files.h"
#include "core/base/subprocess.h"
#include "core/kernel/host.h"

namespace runslot {
namespace {

Strings inherited(std::initializer_list<const char*> names) {
  Strings env;
  for (const char* name : names) {
    if (const auto value = environment(name)) env.push_back(cat(name, '=', *value));
  }
  return env;
}

// Empty if it is not defined.
std::string condorSetting(const char* name) {
  const auto tool = findProgram("condor_config_val");
  const Captured result =
      tool ? capture({*tool, "-subsystem", "STARTD", name}, 10s, "", inherited({"CONDOR_CONFIG"}))
           : Captured{1};
  return result.code == 0 ? std::string(trim(result.out)) : "";
}

bool mentions(std::string_view text, std::string_view word) {
  return text.find(word) != std::string_view::npos;
}

bool leadsToUs(const Json& runtime) {
  return lookupAs<std::string>(runtime, "path").value_or("").ends_with("runslot-runtime");
}

void checkCondorPolicy(Findings& findings, const Config& config) {
  const auto rule = config.ruleFor({65534, 65534, "htcondor"});
  const Policy& policy = rule ? config.rules[*rule].policy : config.policy;
  if (policy.mode != Mode::enforce) return;
  if (policy.shares_per_cpu != 100) {
    findings.fail(cat("HTCondor sends 100 shares for each CPU, but shares_per_cpu is ",
                      policy.shares_per_cpu),
                  R"(set "shares_per_cpu": 100)");
  }
  if (policy.placement == Placement::shared) return;
  if (sameWord(condorSetting("ASSIGN_CPU_AFFINITY"), "true")) {
    findings.warn(
        "ASSIGN_CPU_AFFINITY picks CPUs without regard to cores or NUMA, and overrides our pinning",
        "set ASSIGN_CPU_AFFINITY = false");
  }
  const int grantable = (onlineCpus() - isolatedCpus() - config.reserved_cpus).size();
  int slots = parseNumber<int>(condorSetting("NUM_CPUS")).value_or(0);
  if (slots == 0) slots = parseNumber<int>(condorSetting("DETECTED_CPUS")).value_or(0);
  if (slots > grantable) {
    findings.warn(cat("HTCondor offers ", slots, " CPUs, but only ", grantable, " can be granted"),
                  cat("set NUM_CPUS = ", grantable));
  }
  if (policy.when_full == WhenFull::refuse)
    findings.warn("HTCondor puts a job on hold when a full node refuses it",
                  R"(set "when_full": "share")");
}

}  // namespace

void checkDocker(Findings& findings) {
  const auto docker = findProgram("docker");
  if (!docker) return;
  findings.check("docker", [&] {
    const Captured answer = capture({*docker, "info", "--format", "{{json .}}"}, 20s, "",
                                    inherited({"DOCKER_HOST", "DOCKER_API_VERSION", "HOME"}));
    const Json info = Json::parse(answer.out, nullptr, false);
    if (!lookup(info, "Runtimes").is_object())
      return findings.warn("Docker does not answer", "start it, if this node is to use it");
    const std::string name = info.value("DefaultRuntime", "");
    const std::string engine = cat("Docker ", info.value("ServerVersion", ""), ", ",
                                   info.value("CgroupDriver", ""), " driver");
    for (const Json& runtime : info["Runtimes"]) {
      if (leadsToUs(runtime) && !findProgram(runtime["path"].get<std::string>())) {
        throw Error(cat("Docker names ", dump(runtime["path"]), ", which is gone"),
                    "run `runslot setup docker`, and reload Docker");
      }
    }
    if (leadsToUs(info["Runtimes"].value(name, Json())))
      return findings.pass(cat(engine, ", runslot is the default runtime"));
    if (leadsToUs(lookup(info, "Runtimes/runslot")) &&
        mentions(condorSetting("DOCKER_EXTRA_ARGUMENTS"), "runslot")) {
      return findings.pass(cat(engine, ", runslot runs HTCondor's jobs only"));
    }
    findings.warn(cat("Docker's containers go to ", name, ", and not through runslot"),
                  "run `runslot setup docker`, then `systemctl reload docker`");
  });
}

void checkCondor(Findings& findings, const Config& config) {
  if (!findProgram("condor_config_val")) return;
  findings.check("htcondor", [&] {
    if (!present(kCondorConfigFile)) {
      findings.warn("HTCondor gets neither true usage nor the gate",
                    "run `runslot setup htcondor`, then `condor_reconfig`");
    } else if (!mentions(condorSetting("START"), "RunslotOpen") ||
               !mentions(condorSetting("STARTD_CRON_JOBLIST"), "RUNSLOT")) {
      findings.fail(cat("a file that is read after ", kCondorConfigFile,
                        " replaces START or STARTD_CRON_JOBLIST"),
                    "find it with `condor_config_val -v`, and make it extend the earlier value");
    } else if (condorSetting("STARTER_DEFAULT_JOB_HOOK_KEYWORD") != "RUNSLOT") {
      findings.warn(
          "the site has its own default job hook, so a job that meets a new fault is held",
          "call `runslot condor prepare` from its HOOK_PREPARE_JOB");
    } else {
      findings.pass("the gate and the usage handover are configured");
    }
    if (present(kDefaultConfigFile) &&
        (optionsOf(kDefaultConfigFile, Keep::until_reboot).mode & 04) == 0) {
      findings.fail("HTCondor's cron job cannot read runslot's config, and keeps Docker jobs away",
                    cat("run `chmod o+r ", kDefaultConfigFile, '`'));
    }
    checkCondorPolicy(findings, config);
  });
}

}  // namespace runslot
