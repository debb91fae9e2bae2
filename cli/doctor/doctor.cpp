#include "cli/doctor/doctor.h"

#include "cli/doctor/findings.h"
#include "cli/setup/setup.h"
#include "core/base/files.h"
#include "core/base/subprocess.h"
#include "core/condor/startd_config.h"
#include "core/kinds/container/container_kind.h"
#include "core/kinds/container/runtimes.h"
#include "core/repair/health.h"

namespace runslot {
namespace {

Level worstOf(const Findings& findings) {
  Level worst = Level::ok;
  for (const Diagnosis& each : findings.all()) worst = std::max(worst, each.level);
  return worst;
}

Config checkConfig(Findings& findings, const ConfigSource& source) {
  Config config = source.salvage();
  findings.check("config", [&] {
    config = source.load();
    requireGrantableCpus(config);
    findings.pass(fmt::format("{}: {}, {}, {}",
                              present(source.file) ? source.file.native() : "the defaults",
                              nameOf(config.policy.mode), nameOf(config.policy.placement),
                              counted(static_cast<double>(config.rules.size()), "rule")));
  });
  if (!runsContainers()) return config;
  findings.check("runtime", [&] {
    const Path runtime = findRuntime(config);
    const std::string version = outputOf({runtime, "--version"}, 10s);
    findings.pass(fmt::format("{}: {}", runtime, version.substr(0, version.find('\n'))));
  });
  return config;
}

void checkFaults(Findings& findings, const Health& health) {
  findings.check("node", [&] {
    const std::string remedy = "fix that, and run `runslot doctor` again";
    if (health.fault && runsContainers())
      findings.fail(fmt::format("containers cannot be created: {}", *health.fault), remedy);
    if (health.plain_fault && takesPlainJobs())
      findings.fail(fmt::format("plain jobs cannot start: {}", *health.plain_fault), remedy);
  });
}

void printFindings(const Findings& findings, const Common& common) {
  constexpr std::array styles{"32", "33", "31"};
  for (const Diagnosis& each : findings.all()) {
    if (common.json) {
      printJson({{"check", each.check},
                 {"level", each.level},
                 {"message", each.message},
                 {"remedy", each.remedy}});
      continue;
    }
    printLine(fmt::format("{}{}{}",
                          common.screen.painted(fmt::format("{:8}", nameOf(each.level)),
                                                styles.at(static_cast<std::size_t>(each.level))),
                          fmt::format("{:12}", each.check), printable(each.message)));
    if (each.remedy) printLine(fmt::format("{:20}Remedy: {}", "", printable(*each.remedy)));
  }
}

}  // namespace

int doctor(const Common& common, const DoctorOptions& options) {
  Findings findings;
  const bool candidate = options.candidate.has_value();
  const ConfigSource source =
      candidate ? ConfigSource{*options.candidate, true, true} : common.source;
  const Config config = checkConfig(findings, source);
  if (!candidate && worstOf(findings) == Level::ok) std::ignore = openNode(source);
  checkKernel(findings, config);
  const bool could_run = worstOf(findings) != Level::error;
  if (isRealRoot()) {
    checkStores(findings, config);
    checkShares(findings, config);
    checkStrays(findings);
    checkStrangers(findings, config);
    checkDocker(findings);
    checkContainerd(findings);
  } else if (!candidate) {
    findings.check("user", [&] {
      findings.warn("the ledger, Docker and the trial jobs were not checked", "run as root");
    });
  }
  checkCondor(findings, config);
  checkPlainJobs(findings, config);
  findings.check("setup", [&] {
    for (const FileChange& change : outdatedSetup({})) {
      findings.warn(
          fmt::format("{} is not as this release's `runslot setup` would write it", change.file),
          fmt::format("run `runslot setup {}` again", change.file == kCondorConfigFile ? "htcondor"
                                                      : change.file.filename() == kRuntimeDropIn
                                                          ? "docker"
                                                          : "podman"));
    }
  });
  if (isRealRoot() && could_run && !options.no_trial) {
    if (runsContainers())
      findings.check("trial", [&] { tryContainer(findings, source, candidate); });
    if (takesPlainJobs())
      findings.check("trial", [&] { tryPlainJob(findings, source, candidate); });
  }
  if (!candidate && could_run) checkFaults(findings, checkHealth(source));
  printFindings(findings, common);
  return static_cast<int>(worstOf(findings));
}

}  // namespace runslot
