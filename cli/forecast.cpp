#include "reports/forecast.h"

#include "cli/commands.h"

namespace runslot {

int forecast(const Common& common, const SourceOptions& source, Query query) {
  resolveTimes(query);
  const auto runs = openRuns(common, source);
  Forecast outlook;
  runs->forEach(query, [&](const ListedRecord& record) { outlook.add(record); });
  if (common.json) {
    for (const Json& row : outlook.rows()) printJson(row);
  } else {
    print(outlook.toString());
  }
  for (const std::string& caveat : outlook.caveats()) tell(caveat);
  return tellGaps(runs->gapsSince(query.since));
}

}  // namespace runslot
