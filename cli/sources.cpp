#include "cli/sources.h"

#include <unistd.h>

#include "cli/text/output.h"
#include "cli/text/when.h"
#include "core/kernel/host.h"

namespace runslot {

Schedds scheddsOf(const SourceOptions& options) {
  const auto patience = parseDuration(options.timeout);
  if (!patience || *patience <= 0s) {
    throw Error(fmt::format("--timeout {} is not a duration", inQuotes(options.timeout)),
                "give one such as 90, 15m or 1h30m");
  }
  return {options.schedd, *patience};
}

MachineSource machinesOf(const SourceOptions& options) {
  const auto ofNode = [] {
    const auto bytes = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
    return Machines::ofOneNode(onlineCpus().size(), static_cast<double>(bytes >> 20),
                               installedCondorVersion());
  };
  // A collector that does not answer leaves the gain unknown, and makes no other figure partial.
  const auto ofPool = [options] {
    try {
      return scheddsOf({.schedd = "", .timeout = options.timeout}).machines();
    } catch (const Error&) {
      return Machines();  // this host has no HTCondor
    }
  };
  return options.isNode() ? MachineSource{"this node", ofNode} : MachineSource{"the pool", ofPool};
}

int tellGaps(const Strings& gaps) {
  if (gaps.empty()) return 0;
  for (const std::string& gap : gaps) tell(gap);
  tell("this answer is partial");
  return kPartial;
}

void resolveTimes(Query& query) {
  if (query.since) query.since = rfc3339(parseTime(*query.since, now().since_epoch, "--since"));
  if (query.until) query.until = rfc3339(parseTime(*query.until, now().since_epoch, "--until"));
  if (query.since && query.until && query.since > query.until) {
    throw Error(fmt::format("--since {} is later than --until {}", *query.since, *query.until),
                "swap them");
  }
}

}  // namespace runslot
