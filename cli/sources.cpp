#include "cli/sources.h"

#include "cli/text/output.h"
#include "cli/text/when.h"

namespace runslot {

Schedds scheddsOf(const SourceOptions& options) {
  const auto patience = parseDuration(options.timeout);
  if (!patience || *patience <= 0s) {
    throw Error(fmt::format("--timeout {} is not a duration", inQuotes(options.timeout)),
                "give one such as 90, 15m or 1h30m");
  }
  return {options.schedd, *patience};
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
