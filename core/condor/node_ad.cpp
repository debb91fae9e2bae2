#include "core/condor/node_ad.h"

#include <set>

#include "core/base/log.h"
#include "core/base/subprocess.h"
#include "core/condor/ads.h"
#include "core/condor/handover.h"
#include "core/kernel/host.h"

namespace runslot {

Json nodeAttributes(const Health& health) {
  const Policy& policy = health.config.policy;
  std::set<PerfMode> offered(policy.perf_allow.begin(), policy.perf_allow.end());
  offered.insert({PerfMode::deny, policy.perf_default});
  Strings modes;
  for (const PerfMode mode : offered) modes.emplace_back(nameOf(mode));
  Json attributes{
      {"RunslotVersion", RUNSLOT_VERSION},
      {"RunslotMode", policy.mode},
      {"RunslotPlacement", policy.placement},
      {"RunslotFreeCpus", health.free.size()},
      {"RunslotPerfModes", fmt::to_string(fmt::join(modes, ","))},
      {"RunslotOpen", !health.closure()},
      {"RunslotHealthy", !health.fault},
      {"RunslotHealthyForPlainJobs", !health.plain_fault},
      {"RunslotReason",
       health.fault.value_or(health.plain_fault.value_or(health.closure().value_or("")))}};
  Strings noisy;
  for (const auto& [name, score] : health.scores) {
    if (!isStartdAttribute(name)) attributes[name] = score.value;
    if (score.noisy) noisy.push_back(name);
  }
  attributes["RunslotNoisyScores"] = fmt::to_string(fmt::join(noisy, ","));
  return attributes;
}

std::string machineAd(const Json& attributes, bool urgent) {
  return fmt::format("{}- node update:{}\n", adLines(attributes), urgent ? "true" : "false");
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

bool announceMachineAd() {
  // condor_update_machine_ad has this effect on HTCondor 23, and a direct query on 25.
  const bool reached = updateMachineAd(2s);
  if (const auto status = findProgram("condor_status")) {
    attempt("ask the startd for its ads", [&] {
      std::ignore = capture({*status, "-direct", hostName(), "-af", "Name"}, 2s);
    });
  }
  return reached;
}

}  // namespace runslot
