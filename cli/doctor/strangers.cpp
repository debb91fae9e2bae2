#include "cli/live/strangers.h"

#include "cli/doctor/findings.h"
#include "core/node/confinement.h"
#include "core/store/spool.h"
#include "core/usage/figure.h"

namespace runslot {
namespace {

// The share of recent jobs' time that they lost to other processes, once there are ten CPU-minutes
// to judge by.
Figure recentLoss(const Config& config) {
  double lost = 0;
  double owned = 0;
  openHistory(StateDir(config.state_dir), config.ledger)
      .forEach({.limit = 200}, [&](const Record& record) {
        if (!record.cpu.foreign_delay_seconds || record.grant.shared_seconds > 0.0) return;
        lost += record.grant.cpus.value_or(0) * *record.cpu.foreign_delay_seconds;
        owned += record.grant.cpus.value_or(0) * record.wall_seconds.value_or(0);
      });
  return owned >= 600 ? Figure(lost / owned) : std::nullopt;
}

// Logins come and go, so we suggest their slice instead.
Strings entriesFor(const Strangers& strangers, const Config& config) {
  Strings entries;
  for (const Strangers::Busy& each : strangers.busiest) {
    const std::string name =
        each.cgroup.starts_with("/user.slice/") ? "user.slice" : each.cgroup.substr(1);
    if (!refusalOfEntry(config, name) && std::count(entries.begin(), entries.end(), name) == 0)
      entries.push_back(name);
  }
  return entries;
}

void checkEntries(Findings& findings, const Config& config) {
  const std::vector<Confined> stored = loadConfined(StateDir(config.state_dir));
  const Cgroup root = viewCgroups().root;
  for (const std::string& name : config.confine_cgroups) {
    const auto entry = std::find_if(stored.begin(), stored.end(),
                                    [&](const Confined& each) { return each.name == name; });
    if (const auto refusal = refusalOfEntry(config, name)) {
      findings.fail(refusal->problem(), refusal->remedy());
    } else if (entry != stored.end() && (entry->refusal || entry->failure)) {
      findings.fail(fmt::format("{} is not confined", inQuotes(name)),
                    entry->refusal ? *entry->refusal : *entry->failure);
    } else if (ConfinedCpuset::at(root, cgroupPathOf(root, name)).incarnation() == 0) {
      findings.warn(fmt::format("confine_cgroups names {}, which does not exist", inQuotes(name)),
                    "give its whole path, as `systemd-cgls` shows it, or ignore this if the cgroup "
                    "will be created later");
    }
  }
}

}  // namespace

void checkStrangers(Findings& findings, const Config& config) {
  findings.check("strangers", [&] {
    const std::size_t before = findings.all().size();
    checkEntries(findings, config);
    const std::vector<Run> runs = StateDir(config.state_dir).loadRuns();
    const StrangerMeter meter(runs);
    if (!runs.empty()) std::this_thread::sleep_for(500ms);
    const auto strangers = meter.findings();
    const Strings entries = strangers ? entriesFor(*strangers, config) : Strings{};
    // Without a spare CPU, a confined cgroup keeps all CPUs whenever the node is full.
    const std::string reserve =
        config.reserved_cpus.empty() ? R"(, and leave them a CPU with "reserved_cpus")" : "";
    if (strangers && strangers->cores >= 0.25 && !entries.empty()) {
      findings.warn(fmt::format("processes outside any job are using {}", *strangers),
                    fmt::format("add {} to \"confine_cgroups\"{}", dump(entries), reserve));
    } else if (const Figure loss = recentLoss(config); loss >= 0.05) {
      findings.warn(
          fmt::format("recent jobs lost {:.0f}% of their time to other processes on their CPUs",
                      100 * *loss),
          fmt::format("`runslot status` names their cgroups while they run; add those, "
                      "such as user.slice, to \"confine_cgroups\"{}",
                      reserve));
    }
    if (findings.all().size() == before) findings.pass("nothing to confine");
  });
}

}  // namespace runslot
