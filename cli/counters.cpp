#include "cli/commands.h"
#include "cli/counter_users.h"
#include "cli/users.h"
#include "reports/text/figures.h"
#include "reports/text/table.h"

namespace runslot {

int counters(const Common& common) {
  const Pmu pmu = describePmu();
  const Strings summary{
      fmt::format("PMU: {}", pmu.missing ? fmt::format("no hardware events: {}", *pmu.missing)
                                         : fmt::to_string(fmt::join(pmu.units, ", "))),
      fmt::format("kernel.perf_event_paranoid: {}", asText(pmu.paranoid)),
      fmt::format("NMI watchdog: {}",
                  pmu.nmi_watchdog == true
                      ? "on, and takes one counter; `sysctl kernel.nmi_watchdog=0` frees it"
                      : "off")};
  Table table({">PID", "COMMAND", "USER", "CONTAINER", ">EVENTS", "NOTE"});
  for (const CounterUser& holder : counterUsers(StateDir(common.source.salvage().state_dir))) {
    const PerfUser& process = holder.process;
    const std::string user = userName(process.uid);
    table.add({fmt::to_string(process.pid), process.command, user,
               displayName(holder.container.value_or("")), fmt::to_string(process.events),
               holder.advice.value_or("")});
    if (!common.json) continue;
    printJson({{"pid", process.pid},
               {"command", process.command},
               {"uid", process.uid},
               {"user", user},
               {"container", holder.container},
               {"events", process.events},
               {"note", holder.advice}});
  }
  // With --json, standard output holds the rows alone.
  for (const std::string& line : summary) (common.json ? tell : printLine)(line);
  if (!common.json)
    print(table.rows() > 0 ? '\n' + table.toString() : "\nNo process holds a perf event.\n");
  if (::geteuid() != 0) tell("only your own processes were searched; run as root to see all");
  return 0;
}

}  // namespace runslot
